find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(sievemm_python NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN sievemm ${sources})
get_target_property(nanobind_library sievemm_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)
target_link_libraries(sievemm_python PRIVATE sievemm sievemm_internal)
set_target_properties(sievemm_python PROPERTIES UNITY_BUILD ${SIEVEMM_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
target_link_options(sievemm_python PRIVATE LINKER:--exclude-libs,ALL)
target_compile_definitions(sievemm_python PRIVATE SIEVEMM_VERSION="${PROJECT_VERSION}")

# With this folder on PYTHONPATH, the package imports without being installed, and follows edits to its sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/sievemm)
set_target_properties(sievemm_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sievemm sievemm/*.py* sievemm/py.typed)
foreach(entry ${entries} torch vllm)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sievemm/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

# What a wheel holds beside the Python sources.
install(TARGETS sievemm_python LIBRARY DESTINATION sievemm COMPONENT python EXCLUDE_FROM_ALL)
if(SIEVEMM_BUILD_CLI)
  install(TARGETS sievemm_cli RUNTIME DESTINATION sievemm/bin COMPONENT python EXCLUDE_FROM_ALL)
endif()
