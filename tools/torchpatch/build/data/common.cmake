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
cmake_language(DEFER CALL torchpatch_forget_link_paths ${Torch_SOURCE_DIR})

set(CMAKE_INSTALL_MESSAGE LAZY)
