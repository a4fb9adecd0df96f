# What only the command and the tests link. The library includes nothing from here.

# Their time is spent in the library, and -O3 takes twice as long to compile.
set(light_optimisation $<$<CONFIG:Release>:-O1>)
add_subdirectory(html)
add_subdirectory(bench)
add_subdirectory(peers)
add_subdirectory(tune)
if(SIEVEMM_BUILD_CLI)
  add_subdirectory(cli)
endif()
