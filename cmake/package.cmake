# `cpack`, in the build directory, makes a .deb and a tarball. package_stage.cmake finishes each one's files.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME jobhook-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The jobhook maintainers <maintainers@jobhook.example>" CACHE STRING "The .deb's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "batch-job guarantees for OCI containers")
set(CPACK_PACKAGE_DESCRIPTION
    "jobhook is an OCI hook that gives containers one memory budget, memory shared
between them, nothing left running afterwards, and a record that says what was
used and why something died. It has no scheduler and no daemon, and works under
podman, containerd, runc and crun, as root or rootless.")
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/package_stage.cmake)
set(CPACK_JOBHOOK_FILES ${PROJECT_SOURCE_DIR}/packaging)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
# libsystemd is loaded only where systemd manages the host.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libsystemd0)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "podman | containerd | crun | runc")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm shlibs triggers)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CPACK_JOBHOOK_FILES}/debian/)

include(CPack)
