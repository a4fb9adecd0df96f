# The headers, the libraries, what find_package(sievemm) and pkg-config read, and the command.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sievemm)
install(DIRECTORY include/sievemm TYPE INCLUDE)
install(TARGETS sievemm EXPORT sievemm-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET sievemm_c)
  install(TARGETS sievemm_c EXPORT sievemm-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(TARGETS sievemm_drop_in LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/sievemm NAMELINK_SKIP)
  install(FILES ${PROJECT_BINARY_DIR}/sievemm.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
install(EXPORT sievemm-targets NAMESPACE sievemm:: DESTINATION ${package_folder})
write_basic_package_version_file(sievemm-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/sievemm-config.cmake.in sievemm-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sievemm-config.cmake ${PROJECT_BINARY_DIR}/sievemm-config-version.cmake
        DESTINATION ${package_folder})

if(SIEVEMM_BUILD_CLI)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(sievemm_cli PROPERTIES INSTALL_RPATH $ORIGIN/${library_folder})
  endif()
  install(TARGETS sievemm_cli)
endif()
