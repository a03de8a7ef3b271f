# Included right after PyTorch's project() call, for PROFILE=dev only.
# It trades run-time speed for compile time without editing any upstream file.

add_compile_definitions(NDEBUG)

# A changed library need not relink those that use it, nor be loaded by ldd for a mere warning.
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
set(CMAKE_LINK_WHAT_YOU_USE_CHECK true)

# mold returns once its output is whole, and frees its memory afterwards. ninja would wait for
# that too, as it reads a step's messages until their pipe is closed.
file(CONFIGURE OUTPUT ${CMAKE_BINARY_DIR}/link.sh @ONLY CONTENT [[
said=$(mktemp) || exit
"$@" >"$said" 2>&1
status=$?
cat "$said"
rm "$said"
exit $status
]])
set(CMAKE_CXX_LINKER_LAUNCHER sh ${CMAKE_BINARY_DIR}/link.sh)

# Each CPU kernel is compiled once per instruction set that these probes find.
foreach(lang C CXX)
  foreach(isa AVX2 AVX512)
    set(${lang}_${isa}_FOUND FALSE CACHE BOOL "")
    foreach(attempt 1 2 3)
      set(${lang}_HAS_${isa}_${attempt} "" CACHE INTERNAL "")
    endforeach()
  endforeach()
endforeach()

# Without those kernels nothing here calls sleef, but the code that Inductor writes does.
function(torchpatch_keep_sleef)
  if(TARGET sleef)
    set_property(TARGET torch_cpu PROPERTY LINK_LIBRARY_OVERRIDE_sleef WHOLE_ARCHIVE)
  endif()
endfunction()
cmake_language(DEFER CALL torchpatch_keep_sleef)
