# Included right after PyTorch's project() call, for PROFILE=release from the archive.

# Debian's kineto looks for an installed fmt, but PyTorch has defined its own by then.
file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/fmt-config.cmake "")

function(torchpatch_compile_onednn_sooner)
  if(NOT TARGET dnnl)
    return()
  endif()
  # These only write machine code, once, in functions so long that clang takes minutes to optimise each.
  get_target_property(sources dnnl_cpu_x64 SOURCES)
  list(FILTER sources INCLUDE REGEX "_autogen[.]cpp$")
  set_source_files_properties(${sources}
    TARGET_DIRECTORY dnnl_cpu_x64 PROPERTIES COMPILE_FLAGS -O0 SKIP_PRECOMPILE_HEADERS ON)
  if(NOT USE_PRECOMPILED_HEADERS)
    return()
  endif()
  set(dnnl_cpu common/primitive.hpp common/dnnl_thread.hpp cpu/cpu_engine.hpp)
  set(dnnl_cpu_x64 ${dnnl_cpu} cpu/x64/jit_generator.hpp)
  set(dnnl_common common/primitive_desc.hpp)
  set(dnnl_graph_backend_dnnl graph/backend/dnnl/common.hpp graph/utils/pm/pass_base.hpp)
  foreach(target dnnl_common dnnl_cpu dnnl_cpu_x64 dnnl_graph_backend_dnnl)
    torchpatch_precompile(${target} ${${target}})
  endforeach()
  # This one has its own data_type, which those headers would hide.
  set_source_files_properties(${CMAKE_SOURCE_DIR}/third_party/ideep/mkl-dnn/src/graph/backend/dnnl/platform.cpp
    TARGET_DIRECTORY dnnl_graph_backend_dnnl PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
cmake_language(DEFER CALL torchpatch_compile_onednn_sooner)

# Each of these files registers its operators in one function, which runs once. Optimising so long
# a function takes clang ten times as long as all the rest of the file. -O0 would not do: the linker
# could then take an inline function's unoptimised copy for every caller.
function(torchpatch_leave_registrations_unoptimised)
  set(header ${CMAKE_BINARY_DIR}/registrations.h)
  file(CONFIGURE OUTPUT ${header} CONTENT [[
#include <torch/library.h>
#define TORCHPATCH_RUNS_ONCE(name) __attribute__((optnone)) static void name(torch::Library&);
namespace at { TORCHPATCH_RUNS_ONCE(TORCH_LIBRARY_init_aten) }
#undef TORCH_LIBRARY_IMPL
#define TORCH_LIBRARY_IMPL(ns, key, m) TORCHPATCH_LIBRARY_IMPL(ns, key, m, C10_UID)
#define TORCHPATCH_LIBRARY_IMPL(ns, key, m, id) \
  TORCHPATCH_RUNS_ONCE(C10_CONCATENATE(TORCH_LIBRARY_IMPL_init_##ns##_##key##_, id)) \
  _TORCH_LIBRARY_IMPL(ns, key, m, id)
]])
  get_target_property(sources torch_cpu SOURCES)
  list(FILTER sources INCLUDE REGEX "/(build/aten/src/ATen/Register[^/]+|generated/[A-Za-z]+Type_.)[.]cpp$")
  set_property(SOURCE ${sources} TARGET_DIRECTORY torch_cpu
    APPEND PROPERTY COMPILE_OPTIONS -include ${header})
endfunction()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  cmake_language(DEFER CALL torchpatch_leave_registrations_unoptimised)
endif()
