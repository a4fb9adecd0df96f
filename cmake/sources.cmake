# Most of the compiler's time goes to the standard library's and JSON's templates, which every file instantiates and
# optimises anew. So the files of a folder are compiled as one, and their private names must differ.
option(SIEVEMM_UNITY_BUILD "Compile the files of each folder as one" ON)

# Gives `target` every .cpp below the current folder. Those whose path matches APART are compiled by themselves, as are
# files with flags of their own. A folder that matches WHOLE is one unit with the folders inside it.
function(sievemm_add_sources target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "APART;WHOLE" "")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SIEVEMM_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  if(arg_APART)
    list(FILTER sources EXCLUDE REGEX ${arg_APART})
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    if(arg_WHOLE AND folder MATCHES "^(${arg_WHOLE})/")
      set(folder ${CMAKE_MATCH_1})
    endif()
    string(MAKE_C_IDENTIFIER "all/${folder}" group)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()
