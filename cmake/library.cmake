# Compiles a target's files as one unit: the JSON and argument headers cost far more than any file here.
function(jobhook_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# Makes the target jobhook_NAME from lib/NAME; further arguments are what it may use.
# Its headers are reached through a link of its own, so including those of any other library fails.
function(jobhook_library name)
  set(folder ${PROJECT_SOURCE_DIR}/lib/${name})
  set(headers ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${headers}/lib)
  file(CREATE_LINK ${folder} ${headers}/lib/${name} SYMBOLIC)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(jobhook_${name} STATIC ${sources})
  target_include_directories(jobhook_${name} PUBLIC ${headers})
  target_link_libraries(jobhook_${name} PUBLIC ${ARGN})
  jobhook_compile_together(jobhook_${name})
endfunction()
