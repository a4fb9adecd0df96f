file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(sievemm_tests ${sources})
target_include_directories(sievemm_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sievemm_tests PRIVATE sievemm sievemm_internal GTest::gmock_main)

include(GoogleTest)
gtest_discover_tests(sievemm_tests DISCOVERY_MODE PRE_TEST)
