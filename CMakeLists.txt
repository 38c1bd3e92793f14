cmake_minimum_required(VERSION 3.21)
project(jobhook VERSION 0.1.0 LANGUAGES C CXX DESCRIPTION "Batch-job guarantees for OCI containers")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(BUILD_TESTING "Build the tests" ON)
option(JOBHOOK_WERROR "Treat warnings as errors" OFF)
option(JOBHOOK_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/library.cmake)

find_package(nlohmann_json 3.11 REQUIRED)
find_package(spdlog REQUIRED)
find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)

add_subdirectory(lib)
add_subdirectory(hook)
add_subdirectory(packaging)
install(DIRECTORY schemas DESTINATION ${CMAKE_INSTALL_DATADIR}/jobhook)
include(cmake/package.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
