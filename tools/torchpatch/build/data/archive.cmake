# Included right after PyTorch's project() call, when the source is an archive.

# CMake insists on this folder, though nothing includes from it.
file(MAKE_DIRECTORY ${Torch_SOURCE_DIR}/third_party/opentelemetry-cpp/api/include)

# TCPStore defaults to libuv, which upstream only gets through TensorPipe.
function(torchpatch_use_system_libuv)
  set_property(
    SOURCE ${Torch_SOURCE_DIR}/torch/csrc/distributed/c10d/TCPStoreLibUvBackend.cpp
    TARGET_DIRECTORY torch_cpu APPEND PROPERTY COMPILE_DEFINITIONS TORCH_USE_LIBUV)
  target_link_libraries(torch_cpu PRIVATE uv)
endfunction()
cmake_language(DEFER CALL torchpatch_use_system_libuv)

# sleef and cpuinfo are unpacked beside the source and pybind11 comes from the build's
# environment. Extensions and Inductor need their headers, which upstream installs only
# when it builds them itself.
set(torchpatch_include ${Torch_SOURCE_DIR}/third_party/prefix/usr/include)
set(torchpatch_arch_include ${torchpatch_include}/${CMAKE_LIBRARY_ARCHITECTURE})
include_directories(SYSTEM ${torchpatch_include} ${torchpatch_arch_include})
install(FILES ${torchpatch_include}/cpuinfo.h ${torchpatch_arch_include}/sleef.h DESTINATION include)

function(torchpatch_install_pybind11)
  install(DIRECTORY ${pybind11_INCLUDE_DIR}/pybind11 DESTINATION include)
endfunction()
cmake_language(DEFER CALL torchpatch_install_pybind11)
