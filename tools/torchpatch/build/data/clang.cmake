# Included right after PyTorch's project() call, for the pinned toolchain.

cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH torchpatch_toolchain)
cmake_path(GET torchpatch_toolchain PARENT_PATH torchpatch_toolchain)

# Whatever was found on the host would tie the wheel to it, so look only in the cache.
set(CMAKE_FIND_ROOT_PATH ${torchpatch_toolchain}/x86_64-conda-linux-gnu/sysroot
  ${torchpatch_toolchain} ${CMAKE_CURRENT_LIST_DIR})
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
list(APPEND CMAKE_PREFIX_PATH ${torchpatch_toolchain})
set(Python_INCLUDE_DIR $ENV{TORCHPATCH_PYTHON_HEADERS} CACHE PATH "" FORCE)
foreach(program ar ranlib strip)
  string(TOUPPER ${program} name)
  set(CMAKE_${name} ${torchpatch_toolchain}/programs/${program})
endforeach()

# The second is an error by default, and TensorPipe's libnop has it.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-w;-Wno-missing-template-arg-list-after-template-kw>")

# Extensions are compiled by GCC. From 18 on, clang spells some templates' symbols differently,
# such as Tensor::const_data_ptr's.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fclang-abi-compat=17>")

# pybind11 shares its types only among modules that agree on these. They are the official wheel's.
if("$ENV{_GLIBCXX_USE_CXX11_ABI}" STREQUAL "0")
  add_compile_definitions(PYBIND11_COMPILER_TYPE="_gcc" PYBIND11_BUILD_ABI="_cxxabi1011")
endif()

# CMake would pick the libgomp of GCC, which lacks the symbols that clang emits. MKL shares
# LLVM's runtime, which has Intel's interface.
set(OpenMP_libomp_LIBRARY ${torchpatch_toolchain}/lib/libomp.so CACHE FILEPATH "")
set(MKL_LIBRARIES_iomp5_LIBRARY ${OpenMP_libomp_LIBRARY} CACHE FILEPATH "")

# This library's dependencies are loaded for the whole process. Code that GCC compiles later,
# for Inductor or an extension, then calls the same OpenMP runtime as PyTorch does, and the
# host's libstdc++ comes before the parts of it that are linked in for older hosts.
function(torchpatch_share_runtimes)
  if(TARGET torch_global_deps)
    set_property(TARGET torch_global_deps
      APPEND PROPERTY LINK_LIBRARIES ${OpenMP_libomp_LIBRARY} stdc++)
  endif()
endfunction()
cmake_language(DEFER CALL torchpatch_share_runtimes)

# Two things that GCC does unasked. It fuses a multiply and an add of different statements, as those
# of Vectorized are. And it aligns the vectors that it spills, for which clang needs a frame pointer:
# without one, sigmoid takes up to 1.7 times as long, depending on where the stack happens to lie.
function(torchpatch_tune_vector_kernels)
  get_target_property(sources torch_cpu SOURCES)
  list(FILTER sources INCLUDE REGEX "[.]cpp[.]AVX[0-9]+[.]cpp$")
  list(REMOVE_DUPLICATES sources)
  set_property(SOURCE ${sources} TARGET_DIRECTORY torch_cpu
    APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=fast -fno-omit-frame-pointer)
endfunction()
cmake_language(DEFER CALL torchpatch_tune_vector_kernels)
