# Keeps this machine's folders out of what is compiled, so that other machines can share it.

# Not in CMAKE_CXX_FLAGS, which PyTorch writes into a header.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-ffile-prefix-map=${CMAKE_SOURCE_DIR}=/pytorch>")

set(torchpatch_file_properties
  COMPILE_DEFINITIONS COMPILE_FLAGS COMPILE_OPTIONS INCLUDE_DIRECTORIES SKIP_PRECOMPILE_HEADERS)

# Writes `text` to `file`, to be compiled as `model` would be. Its includes may start at the top
# of the source, which is searched last so as to hide no generated header.
function(torchpatch_stand_in target model file text)
  file(CONFIGURE OUTPUT ${file} CONTENT "${text}")
  foreach(property IN LISTS torchpatch_file_properties)
    get_property(value SOURCE ${model} TARGET_DIRECTORY ${target} PROPERTY ${property})
    if(value)
      set_property(SOURCE ${file} TARGET_DIRECTORY ${target} PROPERTY ${property} "${value}")
    endif()
  endforeach()
  set_property(SOURCE ${file} TARGET_DIRECTORY ${target}
    APPEND PROPERTY COMPILE_OPTIONS -I${CMAKE_SOURCE_DIR})
endfunction()

# For each instruction set, upstream generates a file that includes a kernel by its absolute path.
function(torchpatch_include_kernels_relatively)
  get_target_property(sources torch_cpu SOURCES)
  list(REMOVE_DUPLICATES sources)
  set(kept "")
  foreach(source IN LISTS sources)
    if(source MATCHES "[.]cpp[.][A-Z0-9]+[.]cpp$")
      file(READ ${source} text)
      string(REPLACE "${CMAKE_SOURCE_DIR}/" "" text "${text}")
      cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${CMAKE_BINARY_DIR} OUTPUT_VARIABLE name)
      torchpatch_stand_in(torch_cpu ${source} ${CMAKE_BINARY_DIR}/kernels/${name} "${text}")
      set(source ${CMAKE_BINARY_DIR}/kernels/${name})
    endif()
    list(APPEND kept ${source})
  endforeach()
  set_property(TARGET torch_cpu PROPERTY SOURCES ${kept})
endfunction()
cmake_language(DEFER CALL torchpatch_include_kernels_relatively)
