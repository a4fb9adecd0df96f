cmake_minimum_required(VERSION 3.25)
project(sievemm_example LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(sievemm 0.1 REQUIRED)
endif()

add_executable(multiply multiply.cpp)
target_link_libraries(multiply PRIVATE sievemm::sievemm)
