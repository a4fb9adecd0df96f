file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sievemm_peers STATIC ${sources})
target_include_directories(sievemm_peers PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sievemm_peers PUBLIC sievemm_bench)
