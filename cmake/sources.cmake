# Most of the compiler's time goes to the standard library's and JSON's templates, which every file instantiates and
# optimises anew. So the files of a folder are compiled as one, and their private names must differ.
option(SIEVEMM_UNITY_BUILD "Compile the files of each folder as one" ON)

# Gives `target` every .cpp below the current folder, in a unit for each folder. Two patterns change that:
#   APART      files whose path has a match are compiled by themselves, as are files with flags of their own
#   TOGETHER   files whose path, such as /io/npy.cpp, starts with the same match are one unit
function(sievemm_add_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "APART;TOGETHER" "")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SIEVEMM_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  if(arg_APART)
    list(FILTER sources EXCLUDE REGEX ${arg_APART})
  endif()
  foreach(source IN LISTS sources)
    get_filename_component(folder "/${source}" DIRECTORY)
    if(arg_TOGETHER AND "/${source}" MATCHES "^(${arg_TOGETHER})")
      set(folder ${CMAKE_MATCH_1})
    endif()
    string(MAKE_C_IDENTIFIER "all${folder}" group)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()

# For a shared library with a C interface. It stays loaded, since OpenMP's threads and the loaded kernels outlive a call.
function(sievemm_export_only target version_script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${version_script} LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${version_script})
endfunction()
