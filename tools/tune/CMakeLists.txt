add_library(sievemm_tune STATIC)
sievemm_add_sources(sievemm_tune)
target_link_libraries(sievemm_tune PUBLIC sievemm_bench)
target_compile_options(sievemm_tune PRIVATE ${light_optimisation})
