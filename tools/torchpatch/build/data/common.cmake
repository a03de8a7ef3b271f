# Included right after PyTorch's project() call, in every build.

# The wheel carries its libraries, so none may be looked for where this machine had it.
function(torchpatch_forget_link_paths folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  if(targets)
    set_target_properties(${targets} PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
  endif()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    torchpatch_forget_link_paths(${child})
  endforeach()
endfunction()
cmake_language(DEFER CALL torchpatch_forget_link_paths ${CMAKE_SOURCE_DIR})

set(CMAKE_INSTALL_MESSAGE LAZY)

# MKL is in the build's environment.
list(APPEND CMAKE_PREFIX_PATH ${CMAKE_CURRENT_LIST_DIR}/env)

# Nothing is downloaded from here on. NNPACK would fetch six, and sleef a library for its tests.
file(GLOB torchpatch_packages ${CMAKE_CURRENT_LIST_DIR}/env/lib/*/site-packages)
set(PYTHON_SIX_SOURCE_DIR ${torchpatch_packages} CACHE PATH "")
set(SLEEF_ENABLE_TLFLOAT OFF CACHE BOOL "")
set(SLEEF_DISABLE_SSL ON CACHE BOOL "")
set(SLEEF_DISABLE_OPENMP ON CACHE BOOL "")

# CMake insists on this submodule's folder, though nothing includes from it.
file(MAKE_DIRECTORY ${CMAKE_SOURCE_DIR}/third_party/opentelemetry-cpp/api/include)

# TCPStore defaults to libuv, which upstream only gets through TensorPipe.
function(torchpatch_link_libuv)
  set(store ${CMAKE_SOURCE_DIR}/torch/csrc/distributed/c10d/TCPStoreLibUvBackend.cpp)
  if(USE_DISTRIBUTED AND NOT USE_TENSORPIPE AND EXISTS ${store})
    find_path(LIBUV_HEADERS uv.h REQUIRED)
    find_library(LIBUV_LIBRARY uv REQUIRED)
    set_source_files_properties(${store} TARGET_DIRECTORY torch_cpu
      PROPERTIES COMPILE_DEFINITIONS TORCH_USE_LIBUV INCLUDE_DIRECTORIES ${LIBUV_HEADERS})
    target_link_libraries(torch_cpu PRIVATE ${LIBUV_LIBRARY})
  endif()
endfunction()
cmake_language(DEFER CALL torchpatch_link_libuv)

# Upstream would go on, and give a PyTorch whose torch.linalg raises.
function(torchpatch_require_lapack)
  if(DEFINED USE_LAPACK AND NOT USE_LAPACK)
    message(FATAL_ERROR "No BLAS with LAPACK was found (BLAS=${BLAS}). Leave BLAS unset, or "
      "install the library that it names and add its folder to CMAKE_PREFIX_PATH.")
  endif()
endfunction()
cmake_language(DEFER CALL torchpatch_require_lapack)
