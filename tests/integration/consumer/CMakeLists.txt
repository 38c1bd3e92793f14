# A project that knows only the installed library.
cmake_minimum_required(VERSION 3.20)
project(consumer C)
find_package(jobhook 0.1 REQUIRED)

add_executable(with_shared main.c)
target_link_libraries(with_shared PRIVATE jobhook::segment)
add_executable(with_static main.c)
target_link_libraries(with_static PRIVATE jobhook::segment_static)
