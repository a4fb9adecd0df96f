file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(sievemm_peers STATIC ${sources})
target_link_libraries(sievemm_peers PUBLIC sievemm_bench)
target_include_directories(sievemm_peers PUBLIC ${PROJECT_SOURCE_DIR}/drop_in)

set(SIEVEMM_CUBLASLT_HINT "" CACHE STRING "Files of libcublasLt.so, separated by colons, to try at run time when no other is found")
set_property(SOURCE cublaslt.cpp PROPERTY COMPILE_DEFINITIONS SIEVEMM_CUBLASLT_HINT="${SIEVEMM_CUBLASLT_HINT}")

set(SIEVEMM_CUSPARSE_HINT "" CACHE STRING "Files of libcusparse.so, separated by colons, to try at run time when no other is found")
set_property(SOURCE cusparse_api.cpp PROPERTY COMPILE_DEFINITIONS SIEVEMM_CUSPARSE_HINT="${SIEVEMM_CUSPARSE_HINT}")

set(SIEVEMM_CUSPARSELT_HINT "" CACHE FILEPATH "A libcusparseLt.so to try at run time when no other is found")
set_property(SOURCE cusparselt_api.cpp PROPERTY COMPILE_DEFINITIONS
             SIEVEMM_CUSPARSELT_HINT="${SIEVEMM_CUSPARSELT_HINT}")
