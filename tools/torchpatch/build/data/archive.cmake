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
set(torchpatch_usr ${Torch_SOURCE_DIR}/third_party/prefix/usr)
set(torchpatch_lib ${torchpatch_usr}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
set(torchpatch_arch_include ${torchpatch_usr}/include/${CMAKE_LIBRARY_ARCHITECTURE})
include_directories(SYSTEM ${torchpatch_usr}/include ${torchpatch_arch_include})
link_directories(${torchpatch_lib})
install(FILES ${torchpatch_usr}/include/cpuinfo.h ${torchpatch_arch_include}/sleef.h
  DESTINATION include)
foreach(library libcpuinfo.so.0 libsleef.so.3)
  file(REAL_PATH ${torchpatch_lib}/${library} file)
  string(REPLACE .so. "" package ${library})
  install(FILES ${file} DESTINATION lib RENAME ${library})
  install(FILES ${torchpatch_usr}/share/doc/${package}/copyright
    DESTINATION lib RENAME ${library}.copyright)
endforeach()

function(torchpatch_install_pybind11)
  install(DIRECTORY ${pybind11_INCLUDE_DIR}/pybind11 DESTINATION include)
endfunction()
cmake_language(DEFER CALL torchpatch_install_pybind11)
