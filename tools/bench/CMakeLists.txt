add_library(sievemm_bench STATIC)
sievemm_add_sources(sievemm_bench TOGETHER /)
target_include_directories(sievemm_bench PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(sievemm_bench PUBLIC sievemm sievemm_internal sievemm_html)
target_compile_options(sievemm_bench PRIVATE ${light_optimisation})

# These draw the operands, and measure the processor rather than the compiler.
set_source_files_properties(data.cpp timing/bandwidth.cpp PROPERTIES COMPILE_OPTIONS -O3)
set_source_files_properties(timing/compute_peak.cpp PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast")
