# The templates travel as text. Editing one configures the build again.
file(GLOB templates CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/templates templates/*.html)
set(entries "")
foreach(name IN LISTS templates)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS templates/${name})
  file(READ templates/${name} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(CONFIGURE OUTPUT templates.inc CONTENT "@entries@" @ONLY)

add_library(sievemm_html STATIC render.cpp)
target_include_directories(sievemm_html PUBLIC ${PROJECT_SOURCE_DIR}/tools PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sievemm_html PUBLIC sievemm sievemm_internal PRIVATE kainjow::mustache)
target_compile_options(sievemm_html PRIVATE ${light_optimisation})
