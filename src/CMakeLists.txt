add_library(sievemm $<TARGET_OBJECTS:sievemm_fmt>)
# The CPU's inner loops stay apart: some choose an instruction set, and a large unit would limit their inlining.
sievemm_add_sources(sievemm APART "^(cpu|cpu/(bitmap|gather|kernels)|sparsity)/[^/]*$|^core/(convert|transpose)|cpu_engine"
                    TOGETHER "/io|/verify")
add_library(sievemm::sievemm ALIAS sievemm)
set_target_properties(sievemm PROPERTIES LIBRARY_OUTPUT_NAME sievemm++)  # libsievemm.so is the C API
target_compile_features(sievemm PUBLIC cxx_std_20)
target_compile_definitions(sievemm PRIVATE ZLIB_CONST)
target_precompile_headers(sievemm PRIVATE ${precompiled})
target_include_directories(sievemm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# What code inside the project needs beyond the public headers.
add_library(sievemm_internal INTERFACE)
target_include_directories(sievemm_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sievemm_internal INTERFACE sievemm_fmt nlohmann_json::nlohmann_json xxHash::headers
                      OpenMP::OpenMP_CXX)

target_link_libraries(sievemm PRIVATE $<BUILD_INTERFACE:sievemm_internal> OpenMP::OpenMP_CXX ${zlib_library} ${CMAKE_DL_LIBS})

# Device code travels as text: every .cuh, and the headers that it shares with the host.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cuh)
set(include_roots ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
add_custom_command(
  OUTPUT embedded_headers.cpp
  COMMAND ${CMAKE_COMMAND} "-DROOTS=${include_roots}" "-DKERNELS=${kernels}" -DOUTPUT=embedded_headers.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake
  DEPENDS ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake
  DEPFILE embedded_headers.cpp.d
  VERBATIM)
target_sources(sievemm PRIVATE embedded_headers.cpp)

set(SIEVEMM_NVRTC_HINT "" CACHE STRING "Files of libnvrtc.so, separated by colons, to try at run time when no other will do")
set_property(SOURCE cuda/jit/nvrtc.cpp PROPERTY COMPILE_DEFINITIONS SIEVEMM_NVRTC_HINT="${SIEVEMM_NVRTC_HINT}")
