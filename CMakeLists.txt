cmake_minimum_required(VERSION 3.25)
project(sievemm VERSION 0.1.0 DESCRIPTION "Multiplies by pruned weights" LANGUAGES CXX)

option(SIEVEMM_BUILD_CLI "Build the sievemm command" ${PROJECT_IS_TOP_LEVEL})
option(SIEVEMM_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow)

add_subdirectory(src)
if(SIEVEMM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
