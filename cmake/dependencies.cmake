# Each library comes from the system if it is there, and is otherwise fetched at the release that Debian 12 ships.
include(FetchContent)

# Defines `target` for a library of which we use only the headers, so its own build never runs.
# The header lies in FOLDER of the repository, and in SUFFIX of the system's include folder.
function(sievemm_header_library name target)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "HEADER;GITHUB;COMMIT;FOLDER;SUFFIX" "")
  if(TARGET ${target})
    return()
  endif()
  find_path(SIEVEMM_${name}_INCLUDE_DIR ${arg_HEADER} PATH_SUFFIXES ${arg_SUFFIX})
  set(folder ${SIEVEMM_${name}_INCLUDE_DIR})
  if(NOT folder)
    message(STATUS "Fetching ${arg_GITHUB}, as ${arg_HEADER} is not installed")
    FetchContent_Declare(sievemm_${name}_source GIT_REPOSITORY https://github.com/${arg_GITHUB}.git
                         GIT_TAG ${arg_COMMIT} GIT_SUBMODULES "" SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(sievemm_${name}_source)
    FetchContent_GetProperties(sievemm_${name}_source SOURCE_DIR source)
    set(folder ${source}/${arg_FOLDER})
  endif()
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${folder})
endfunction()

sievemm_header_library(FMT fmt::headers HEADER fmt/format-inl.h FOLDER include
  GITHUB fmtlib/fmt COMMIT a33701196adfad74917046096bf5a2aa0ab0bb50)  # 9.1.0
sievemm_header_library(JSON nlohmann_json::nlohmann_json HEADER nlohmann/json.hpp FOLDER include
  GITHUB nlohmann/json COMMIT bc889afb4c5bf1c0d8ee29ef35eaaf4c8bef8a5d)  # v3.11.2
sievemm_header_library(XXHASH xxHash::headers HEADER xxhash.h FOLDER .
  GITHUB Cyan4973/xxHash COMMIT 35b0373c697b5f160d3db26b1cbb45a0d5ba788c)  # v0.8.1

# A namespace of its own keeps our copy of fmt apart from any that a program links beside it.
add_library(sievemm_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
target_link_libraries(sievemm_fmt PUBLIC fmt::headers)
target_compile_definitions(sievemm_fmt PUBLIC
  "FMT_BEGIN_NAMESPACE=namespace fmt { inline namespace in_sievemm {" "FMT_END_NAMESPACE=}}")

# A fetched zlib is compiled into the library that links it, under prefixed names.
find_package(ZLIB QUIET)
set(zlib_library ZLIB::ZLIB)
if(NOT ZLIB_FOUND)
  message(STATUS "Fetching madler/zlib, as zlib.h is not installed")
  enable_language(C)
  FetchContent_Declare(sievemm_zlib_source GIT_REPOSITORY https://github.com/madler/zlib.git
                       GIT_TAG 04f42ceca40f73e2978b50e93806c2a18c1281fc SOURCE_SUBDIR sources-only)  # v1.2.13
  FetchContent_MakeAvailable(sievemm_zlib_source)
  file(GLOB zlib_sources ${sievemm_zlib_source_SOURCE_DIR}/*.c)
  add_library(sievemm_zlib OBJECT ${zlib_sources})
  target_include_directories(sievemm_zlib SYSTEM PUBLIC ${sievemm_zlib_source_SOURCE_DIR})
  target_compile_definitions(sievemm_zlib PUBLIC Z_PREFIX PRIVATE HAVE_UNISTD_H)
  set(zlib_library $<BUILD_INTERFACE:sievemm_zlib>)
endif()

if(SIEVEMM_BUILD_CLI OR SIEVEMM_BUILD_TESTS)
  sievemm_header_library(MUSTACHE kainjow::mustache HEADER mustache.hpp FOLDER . SUFFIX kainjow
    GITHUB kainjow/Mustache COMMIT c66fdd87f01f0b2d1ba704192f27355b77746a5b)  # v4.1
endif()

if(SIEVEMM_BUILD_CLI)
  sievemm_header_library(CLI11 CLI11::CLI11 HEADER CLI/CLI.hpp FOLDER include
    GITHUB CLIUtils/CLI11 COMMIT 70f8072f9dd2292fd0b9f9e5f58e279f60483ed3)  # v2.1.2
endif()

if(SIEVEMM_BUILD_TESTS)
  sievemm_header_library(SIMDE simde::simde HEADER simde/x86/f16c.h FOLDER .
    GITHUB simd-everywhere/simde COMMIT 0c26988ef614a078dabf4f35a48681f8f0e14500)  # v0.7.4

  find_package(GTest CONFIG QUIET)
  if(NOT TARGET GTest::gmock_main)
    set(INSTALL_GTEST OFF)
    FetchContent_Declare(googletest SYSTEM GIT_REPOSITORY https://github.com/google/googletest.git
                         GIT_TAG 58d77fa8070e8cec2dc1ed015d66b454c8d78850)  # release-1.12.1
    FetchContent_MakeAvailable(googletest)
  endif()
endif()
