# Included right after PyTorch's project() call, when the compiler is our clang.

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-w>")

# Extensions are compiled by GCC. From 18 on, clang spells some templates' symbols differently,
# such as Tensor::const_data_ptr's.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fclang-abi-compat=17>")

# pybind11 shares its types only among modules that agree on these. They are the official wheel's.
if("$ENV{_GLIBCXX_USE_CXX11_ABI}" STREQUAL "0")
  add_compile_definitions(PYBIND11_COMPILER_TYPE="_gcc" PYBIND11_BUILD_ABI="_cxxabi1011")
endif()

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
