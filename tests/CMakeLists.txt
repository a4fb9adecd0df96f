# The tests take longer to compile than what they test, so the sanitised build borrows those of the ordinary one.
set(SIEVEMM_TESTS_FROM "" CACHE PATH "Another build, whose compiled tests are to run against this build's code")
if(SIEVEMM_TESTS_FROM)
  file(READ ${SIEVEMM_TESTS_FROM}/tests/objects.txt borrowed)
  list(FILTER borrowed INCLUDE REGEX "\\.o$")  # not the precompiled header
  # Of two copies of an inline function, the linker keeps the first.
  add_executable(sievemm_tests $<TARGET_OBJECTS:sievemm> $<TARGET_OBJECTS:sievemm_bench> $<TARGET_OBJECTS:sievemm_peers>
                 $<TARGET_OBJECTS:sievemm_tune> $<TARGET_OBJECTS:sievemm_html>)
  target_link_libraries(sievemm_tests PRIVATE ${borrowed})
else()
  add_executable(sievemm_tests)
  sievemm_add_sources(sievemm_tests APART "packer_test|^peers/|^sparsity/(levels|masks)")
  target_precompile_headers(sievemm_tests PRIVATE ${precompiled} <gmock/gmock.h> <random>)
  target_compile_options(sievemm_tests PRIVATE -O1)  # their time is spent in the library
  file(GENERATE OUTPUT objects.txt CONTENT "$<TARGET_OBJECTS:sievemm_tests>")
endif()
target_include_directories(sievemm_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sievemm_tests PRIVATE sievemm sievemm_c sievemm_internal sievemm_peers sievemm_tune simde::simde GTest::gmock_main)

include(GoogleTest)
gtest_discover_tests(sievemm_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

set_property(SOURCE api/public_data_test.cpp PROPERTY COMPILE_DEFINITIONS SIEVEMM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Only to check our own declarations against the vendor's.
find_path(SIEVEMM_CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(SIEVEMM_CUDA_INCLUDE_DIR)
  target_include_directories(sievemm_tests SYSTEM PRIVATE ${SIEVEMM_CUDA_INCLUDE_DIR})
endif()
get_filename_component(beside_library "${SIEVEMM_CUSPARSELT_HINT}" DIRECTORY)
find_path(SIEVEMM_CUSPARSELT_INCLUDE_DIR cusparseLt.h HINTS ${SIEVEMM_CUDA_INCLUDE_DIR} ${beside_library}/../include)
if(SIEVEMM_CUDA_INCLUDE_DIR AND SIEVEMM_CUSPARSELT_INCLUDE_DIR)
  set_property(SOURCE peers/declarations_test.cpp PROPERTY COMPILE_OPTIONS -isystem${SIEVEMM_CUSPARSELT_INCLUDE_DIR})
endif()

# Emulated vectors are wider than the registers, and their unrolled kernels take minutes to optimise.
set_source_files_properties(cpu/emulated.cpp PROPERTIES COMPILE_OPTIONS "-Wno-psabi;-Og" SKIP_PRECOMPILE_HEADERS ON)

add_test(NAME Package.InstallsAndServesAConsumer
         COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DEXAMPLE=${PROJECT_SOURCE_DIR}/examples
                 -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS}
                 -DNM=${CMAKE_NM} -DLIBRARIES=${CMAKE_INSTALL_LIBDIR}
                 -DHAS_CLI=${SIEVEMM_BUILD_CLI} -P ${CMAKE_CURRENT_SOURCE_DIR}/package/install_test.cmake)
