# SPDX-License-Identifier: MIT
cmake_minimum_required(VERSION 3.21)
project(Toy LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
enable_testing()

file(GLOB_RECURSE SOURCES kernels/*.sycl.cpp)
add_library(toy OBJECT ${SOURCES})
target_include_directories(toy PRIVATE include kernels)
target_compile_options(toy PRIVATE -fsycl)

add_executable(smoke tests/smoke.cpp)
add_test(NAME smoke COMMAND smoke)
