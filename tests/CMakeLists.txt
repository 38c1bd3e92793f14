option(JOBHOOK_UNIT_TESTS "Build the unit tests, and not only the workloads" ON)

if(JOBHOOK_UNIT_TESTS)
  find_package(GTest REQUIRED)

  # ctest runs the program once: it is quick, and prints each test's name itself.
  file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.cpp)
  add_executable(unit_tests ${unit_sources})
  # Headers cost more than tests, so files are compiled in batches: helpers need names of their own.
  set_target_properties(unit_tests PROPERTIES UNITY_BUILD ${JOBHOOK_UNITY} UNITY_BUILD_BATCH_SIZE 12)
  jobhook_headers(unit_tests tests/unit)
  target_compile_definitions(unit_tests PRIVATE JOBHOOK_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(unit_tests PRIVATE jobhook_job jobhook_report jobhook_trace jobhook_trace_builtin
                                           GTest::gmock_main)
  add_test(NAME unit_tests COMMAND unit_tests)
endif()

# Static, to run in any root file system. They misbehave on purpose, so no sanitizer or warning applies.
function(jobhook_test_program source folder)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  set_target_properties(${name} PROPERTIES COMPILE_OPTIONS "-O2;-pthread;-U_GNU_SOURCE" LINK_OPTIONS "-static;-pthread"
                                           RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  add_dependencies(workloads ${name})
endfunction()

add_custom_target(workloads)
file(GLOB workload_sources CONFIGURE_DEPENDS workloads/*.c)
foreach(source ${workload_sources})
  jobhook_test_program(${source} workloads)
endforeach()
target_link_libraries(segments PRIVATE segment_static)
set_target_properties(segments PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
jobhook_test_program(bench/floor-hook.c "")

# Only clang can link it: see fuzz/run.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/targets.cpp)
target_link_libraries(fuzzer PRIVATE jobhook_job jobhook_report)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
