# A project of its own, which `make fuzz` builds with Clang. sievemm's tests only compile it, for the linters' sake.
cmake_minimum_required(VERSION 3.25)
project(sievemm_fuzz LANGUAGES CXX)

file(GLOB targets CONFIGURE_DEPENDS targets/*.cpp)
set(harness harness.cpp heap_mapping.cpp reading.cpp)

if(NOT PROJECT_IS_TOP_LEVEL)
  add_library(sievemm_fuzz OBJECT EXCLUDE_FROM_ALL ${harness} ${targets})
  target_include_directories(sievemm_fuzz PRIVATE .)
  target_link_libraries(sievemm_fuzz PRIVATE sievemm sievemm_internal)
  return()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
include(../cmake/dependencies.cmake)
add_compile_options(-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

get_filename_component(src ../src ABSOLUTE)
# Tuning records are checked against the table of layouts, which brings nearly all of the library.
file(GLOB_RECURSE readers CONFIGURE_DEPENDS ${src}/*.cpp)
list(FILTER readers EXCLUDE REGEX "/src/verify/")
set_property(SOURCE ${src}/cuda/jit/nvrtc.cpp PROPERTY COMPILE_DEFINITIONS SIEVEMM_NVRTC_HINT="")
set_property(SOURCE ${src}/io/mapped_file.cpp
             PROPERTY COMPILE_DEFINITIONS mmap=heap_mmap munmap=heap_munmap madvise=heap_madvise)

add_library(readers STATIC ${readers} ${harness})
# Without -fopenmp every loop runs on one thread. The few calls of OpenMP's library go to GCC's.
execute_process(COMMAND g++ -print-file-name=include OUTPUT_VARIABLE gcc_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
# Its omp.h gives that attribute an argument, which Clang refuses.
target_compile_options(readers PRIVATE -idirafter ${gcc_headers} "-D__malloc__(...)=__malloc__")
target_compile_definitions(readers PRIVATE ZLIB_CONST)
target_include_directories(readers PUBLIC . ../include ${src})
target_link_libraries(readers PUBLIC sievemm_fmt nlohmann_json::nlohmann_json xxHash::headers ${zlib_library}
                      ${CMAKE_DL_LIBS} :libgomp.so.1)

foreach(source ${targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE readers)
endforeach()
