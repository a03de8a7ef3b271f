function(torchpatch_precompile target)
  foreach(header IN LISTS ARGN)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
endfunction()

# Much of a file's compile time is parsing the same headers. These are the ones that most files
# include and that patches seldom touch: editing one rebuilds its whole library.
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
    torchpatch_precompile(${target} ${${target}})
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "/(${apart})[.]cpp$")
    set_source_files_properties(${sources}
      TARGET_DIRECTORY ${target} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
  endforeach()
endfunction()
if(USE_PRECOMPILED_HEADERS)
  cmake_language(DEFER CALL torchpatch_widen_precompiled_headers)
endif()
