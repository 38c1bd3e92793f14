# Compiles a target's files as one unit: the JSON and argument headers cost far more than any file here.
function(jobhook_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${JOBHOOK_UNITY} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# The first library parses the large headers for all. Like a unity build, this hides a missing #include.
function(jobhook_share_large_headers target)
  if(JOBHOOK_UNITY AND target STREQUAL jobhook_sys)
    target_precompile_headers(${target} PRIVATE <algorithm> <chrono> <functional> <set> <thread> <variant>
                              <fmt/format.h> <nlohmann/json.hpp>)
  elseif(JOBHOOK_UNITY)
    target_precompile_headers(${target} REUSE_FROM jobhook_sys)
  endif()
endfunction()

# Lets a target, and those that use it, include "FOLDER/NAME.h". The folder is reached through a link of its
# own, so including the headers of a library that the target does not use fails.
function(jobhook_headers target folder)
  set(link ${PROJECT_BINARY_DIR}/include/${target}/${folder})
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${link} SYMBOLIC)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL INTERFACE_LIBRARY)
    set(scope INTERFACE)
  else()
    set(scope PUBLIC)
  endif()
  target_include_directories(${target} ${scope} ${PROJECT_BINARY_DIR}/include/${target})
endfunction()

# Makes the target jobhook_NAME from lib/NAME, with _ for /; further arguments are what it may use.
function(jobhook_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lib/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX /sys/policy/)
  string(REPLACE / _ target jobhook_${name})
  add_library(${target} STATIC ${sources})
  jobhook_headers(${target} lib/${name})
  target_link_libraries(${target} PUBLIC ${ARGN})
  jobhook_compile_together(${target})
  jobhook_share_large_headers(${target})
endfunction()
