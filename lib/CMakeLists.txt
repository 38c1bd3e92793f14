# Dependencies point one way: doctor; job and report; the features, which know nothing of one another; limits; sys.
# Before glibc 2.34, threads and dlopen are in libraries of their own.
jobhook_library(sys nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
# The shared library would slow every hook call, and compiling it into each unit slows a debug build.
target_link_libraries(jobhook_sys PUBLIC $<IF:$<CONFIG:Debug>,fmt::fmt,fmt::fmt-header-only>)
set(features cgroup config engine http launcher oci process record shm)
jobhook_library(limits jobhook_sys)
foreach(feature ${features})
  jobhook_library(${feature} jobhook_limits)
endforeach()
add_subdirectory(segment)
add_subdirectory(trace)
add_subdirectory(slurm)
foreach(feature config engine launcher)
  target_link_libraries(jobhook_${feature} PUBLIC jobhook_slurm_protocol)
endforeach()
target_link_libraries(jobhook_shm PRIVATE segment_static)
jobhook_headers(jobhook_shm lib/segment)

# Each folder of the core may use only those before it.
list(TRANSFORM features PREPEND jobhook_ OUTPUT_VARIABLE below)
list(APPEND below jobhook_trace_protocol)
if(JOBHOOK_WHOLE_CORE)
  jobhook_library(job ${below})
else()
  foreach(folder model store engines cgroups members usage shm trace oom fit end watch socket start control)
    jobhook_library(job/${folder} ${below})
    set(below jobhook_job_${folder})
  endforeach()
  add_library(jobhook_job ALIAS ${below})
endif()
jobhook_library(report jobhook_record)
jobhook_library(doctor jobhook_job jobhook_report)

# Only spdlog's headers: its shared library, and the C++ runtime behind it, would slow every hook call.
target_compile_definitions(jobhook_record PRIVATE SPDLOG_FMT_EXTERNAL SPDLOG_DISABLE_DEFAULT_LOGGER)

# libsystemd is loaded when first needed, so it is not linked.
find_path(SYSTEMD_INCLUDE_DIR systemd/sd-bus.h REQUIRED)
target_include_directories(jobhook_cgroup SYSTEM PRIVATE ${SYSTEMD_INCLUDE_DIR})

find_library(SECCOMP_LIBRARY seccomp REQUIRED)
add_executable(seccomp_policy sys/policy/seccomp_policy.cpp)
target_link_libraries(seccomp_policy PRIVATE ${SECCOMP_LIBRARY})
# It runs during the build, perhaps where the system's C++ runtime is older than the compiler.
target_link_options(seccomp_policy PRIVATE -static-libstdc++ -static-libgcc)
set(seccomp_program ${CMAKE_CURRENT_BINARY_DIR}/generated/seccomp_program.inc)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${seccomp_program} COMMAND seccomp_policy ${seccomp_program} DEPENDS seccomp_policy)
target_sources(jobhook_sys PRIVATE ${seccomp_program})
target_include_directories(jobhook_sys PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

# Linked in where the system has them so, again to spare hook calls a shared library. Debian 12 has llhttp only as
# sources.
find_path(LLHTTP_SOURCE_DIR llhttp.c PATHS /usr/share/llhttp)
find_path(LLHTTP_INCLUDE_DIR llhttp.h HINTS ${LLHTTP_SOURCE_DIR}/../include/llhttp REQUIRED)
if(LLHTTP_SOURCE_DIR)
  add_library(llhttp STATIC ${LLHTTP_SOURCE_DIR}/api.c ${LLHTTP_SOURCE_DIR}/http.c ${LLHTTP_SOURCE_DIR}/llhttp.c)
  target_include_directories(llhttp PRIVATE ${LLHTTP_INCLUDE_DIR})
  target_compile_options(llhttp PRIVATE -w)
  set(LLHTTP_LIBRARY llhttp)
else()
  find_library(LLHTTP_LIBRARY NAMES libllhttp.a llhttp REQUIRED)
endif()
find_library(NGHTTP2_LIBRARY NAMES libnghttp2.a nghttp2 REQUIRED)
find_path(NGHTTP2_INCLUDE_DIR nghttp2/nghttp2.h REQUIRED)
target_link_libraries(jobhook_http PUBLIC ${LLHTTP_LIBRARY} ${NGHTTP2_LIBRARY})
target_include_directories(jobhook_http SYSTEM PUBLIC ${LLHTTP_INCLUDE_DIR} ${NGHTTP2_INCLUDE_DIR})

# Only toml++'s headers, again to spare hook calls a shared library.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)
target_include_directories(jobhook_engine SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
