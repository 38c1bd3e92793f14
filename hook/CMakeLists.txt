file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(jobhook ${sources})
jobhook_compile_together(jobhook)
jobhook_headers(jobhook hook)
set_target_properties(jobhook PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_compile_definitions(jobhook PRIVATE JOBHOOK_VERSION="${PROJECT_VERSION}")
target_link_libraries(jobhook PRIVATE jobhook_doctor jobhook_job jobhook_report CLI11::CLI11)
# Loading the C++ runtime would double the cost of a hook call.
target_link_options(jobhook PRIVATE -static-libstdc++ -static-libgcc)

add_custom_command(TARGET jobhook POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E create_symlink jobhook ${PROJECT_BINARY_DIR}/bin/jobhook-runtime)
install(TARGETS jobhook)
install(FILES ${PROJECT_BINARY_DIR}/bin/jobhook-runtime TYPE BIN)
