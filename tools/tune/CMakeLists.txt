file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sievemm_tune STATIC ${sources})
target_link_libraries(sievemm_tune PUBLIC sievemm_bench)
