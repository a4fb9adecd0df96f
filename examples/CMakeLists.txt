cmake_minimum_required(VERSION 3.25)
project(sievemm_example LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(sievemm 0.1 REQUIRED)
endif()

add_executable(multiply multiply.cpp)
target_link_libraries(multiply PRIVATE sievemm::sievemm)

add_executable(multiply_in_c multiply.c)
target_link_libraries(multiply_in_c PRIVATE sievemm::c)
