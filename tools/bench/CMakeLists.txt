file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(sievemm_bench STATIC ${sources})
target_include_directories(sievemm_bench PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(sievemm_bench PUBLIC sievemm sievemm_internal)
target_precompile_headers(sievemm_bench PRIVATE ${precompiled})

# It measures the processor, not the compiler.
set_source_files_properties(timing/compute_peak.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=fast" SKIP_PRECOMPILE_HEADERS ON)
