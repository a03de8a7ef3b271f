# Included right after PyTorch's project() call, when the compiler is our clang.

# CMake would pick the libgomp of GCC, which lacks the symbols that clang emits.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir
  OUTPUT_VARIABLE torchpatch_resources OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(OpenMP_libomp_LIBRARY omp HINTS ${torchpatch_resources}/../.. REQUIRED)

# This library's dependencies are loaded for the whole process. Code that GCC compiles later,
# for Inductor or an extension, then calls the same OpenMP runtime as PyTorch does.
function(torchpatch_share_openmp)
  if(TARGET torch_global_deps)
    set_property(TARGET torch_global_deps APPEND PROPERTY LINK_LIBRARIES ${OpenMP_libomp_LIBRARY})
  endif()
endfunction()
cmake_language(DEFER CALL torchpatch_share_openmp)
