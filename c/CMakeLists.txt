add_library(sievemm_c SHARED)
add_library(sievemm::c ALIAS sievemm_c)
sievemm_add_sources(sievemm_c)
target_include_directories(sievemm_c PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(sievemm_c PRIVATE sievemm $<BUILD_INTERFACE:sievemm_internal>)
target_compile_definitions(sievemm_c PRIVATE SIEVEMM_VERSION="${PROJECT_VERSION}")
sievemm_export_only(sievemm_c ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The SOVERSION rises only when a program that was built against sievemm.h would stop working.
set_target_properties(sievemm_c PROPERTIES OUTPUT_NAME sievemm EXPORT_NAME c VERSION ${PROJECT_VERSION} SOVERSION 0
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH $ORIGIN)

file(RELATIVE_PATH include_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(sievemm.pc.in ${PROJECT_BINARY_DIR}/sievemm.pc @ONLY)
