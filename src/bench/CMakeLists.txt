# Only the command and the tests link the benchmark.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sievemm_bench STATIC ${sources})
target_link_libraries(sievemm_bench PUBLIC sievemm sievemm_internal)
