# In your firmware: add_subdirectory(this-folder), and then target_link_libraries(your_target forestep).
# On its own it builds the self-test and the replay program: cmake -S . -B build && cmake --build build

cmake_minimum_required(VERSION 3.13)
project(forestep C)

add_library(forestep STATIC forestep.c forestep_text.c)
target_include_directories(forestep PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_features(forestep PUBLIC c_std_99)
if(NOT MSVC)
    # Also in a debug build of the firmware, which would otherwise miss its deadlines.
    target_compile_options(forestep PRIVATE -O2)
    target_link_libraries(forestep PUBLIC m)
endif()

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_CROSSCOMPILING)
    add_executable(self_test self_test/main.c)
    add_executable(replay examples/replay/replay.c)
    target_link_libraries(self_test forestep)
    target_link_libraries(replay forestep)
    enable_testing()
    add_test(NAME self_test COMMAND self_test)
endif()
