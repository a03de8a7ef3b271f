# Included right after PyTorch's project() call, when the compiler is our clang.

# CMake would pick the libgomp of GCC, which lacks the symbols that clang emits.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-resource-dir
  OUTPUT_VARIABLE torchpatch_resources OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(OpenMP_libomp_LIBRARY omp HINTS ${torchpatch_resources}/../.. REQUIRED)
