# libjobhook: plain C, for workloads. jobhook makes its own segments with the same code.
include(CMakePackageConfigHelpers)

foreach(target segment segment_static)
  if(target STREQUAL segment)
    add_library(${target} SHARED)
  else()
    add_library(${target} STATIC)
  endif()
  target_sources(${target} PRIVATE directory.c hugetlb.c posix.c segment.c sysv.c)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME jobhook C_STANDARD 99 C_VISIBILITY_PRESET hidden
                                             VERSION 1.0.0 SOVERSION 1)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()


set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/jobhook)
install(TARGETS segment segment_static EXPORT jobhook)
install(EXPORT jobhook NAMESPACE jobhook:: FILE jobhookConfig.cmake DESTINATION ${package_directory})
write_basic_package_version_file(jobhookConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/jobhookConfigVersion.cmake DESTINATION ${package_directory})
install(DIRECTORY jobhook TYPE INCLUDE)
install(FILES jobhook_segment.3 DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)

# Relative to the file itself, so that it is right under any prefix.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(jobhook.pc.in jobhook.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/jobhook.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
