# Included right after PyTorch's project() call, for PROFILE=dev only.
# It trades run-time speed for compile time without editing any upstream file.

add_compile_definitions(NDEBUG)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-w>")

# Each CPU kernel is compiled once per instruction set that these probes find.
foreach(lang C CXX)
  foreach(isa AVX2 AVX512)
    set(${lang}_${isa}_FOUND FALSE CACHE BOOL "")
    foreach(attempt 1 2 3)
      set(${lang}_HAS_${isa}_${attempt} "" CACHE INTERNAL "")
    endforeach()
  endforeach()
endforeach()

# Unoptimised, most of a file's compile time is parsing the same headers. These are the
# ones that most files include and that patches seldom touch: editing one rebuilds its
# whole library.
function(torchpatch_widen_precompiled_headers)
  set(shared
    ATen/ATen.h ATen/AccumulateType.h ATen/NativeFunctions.h ATen/Operators.h
    ATen/Parallel.h ATen/TensorIterator.h ATen/core/dispatch/Dispatcher.h
    torch/library.h torch/custom_class.h
    torch/csrc/autograd/custom_function.h torch/csrc/autograd/function.h
    torch/csrc/autograd/generated/variable_factories.h torch/csrc/autograd/variable.h
    torch/csrc/jit/api/module.h torch/csrc/jit/frontend/tracer.h
    torch/csrc/jit/ir/alias_analysis.h torch/csrc/jit/ir/ir.h
    torch/csrc/jit/runtime/custom_operator.h
    fmt/format.h fstream future random regex)
  # In these, a call is ambiguous or a definition clashes once every operator is declared.
  string(JOIN "|" apart
    native/PixelShuffle native/TensorTransformations UfuncCPU_add core/TensorMethods
    autograd/generated/Functions autograd/generated/VariableType_. autograd/FunctionsManual
    tensorexpr/hash_provider tensorexpr/loopnest_randomization)
  set(torch_cpu ${shared})
  set(torch_python
    torch/csrc/python_headers.h ${shared}
    pybind11/chrono.h pybind11/functional.h pybind11/pybind11.h pybind11/stl.h)
  foreach(target torch_cpu torch_python)
    foreach(header IN LISTS ${target})
      target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
    endforeach()
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "/(${apart})[.]cpp$")
    set_source_files_properties(${sources}
      TARGET_DIRECTORY ${target} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  endforeach()
endfunction()
if(USE_PRECOMPILED_HEADERS)
  cmake_language(DEFER CALL torchpatch_widen_precompiled_headers)
endif()
