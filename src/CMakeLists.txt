file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(sievemm ${sources})
add_library(sievemm::sievemm ALIAS sievemm)
target_compile_features(sievemm PUBLIC cxx_std_20)
target_include_directories(sievemm PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

# What code inside the project needs beyond the public headers.
add_library(sievemm_internal INTERFACE)
target_include_directories(sievemm_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(sievemm_internal INTERFACE fmt::fmt-header-only nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX)

target_link_libraries(sievemm PRIVATE $<BUILD_INTERFACE:sievemm_internal> OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
