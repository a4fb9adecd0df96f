# What only the command and the tests link. The library includes nothing from here.
add_subdirectory(bench)
add_subdirectory(peers)
add_subdirectory(tune)
if(SIEVEMM_BUILD_CLI)
  add_subdirectory(cli)
endif()
