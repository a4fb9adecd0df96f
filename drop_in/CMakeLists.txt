# It lies in a folder of its own, so that no program finds it in place of NVIDIA's unless that is asked for.
add_library(sievemm_drop_in SHARED)
sievemm_add_sources(sievemm_drop_in)
target_link_libraries(sievemm_drop_in PRIVATE sievemm sievemm_internal)
sievemm_export_only(sievemm_drop_in ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(sievemm_drop_in PROPERTIES OUTPUT_NAME cusparseLt SOVERSION 0 INSTALL_RPATH $ORIGIN/..
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/sievemm)
