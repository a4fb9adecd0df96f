# Installs BUILD into an empty folder, moves it, and uses it from there as a stranger would.
set(work ${BUILD}/tests/package)
file(REMOVE_RECURSE ${work})

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ECHO_OUTPUT_VARIABLE COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/installed)
file(RENAME ${work}/installed ${work}/moved)
run(${CMAKE_COMMAND} -S ${EXAMPLE} -B ${work}/example -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${COMPILER}
    -DCMAKE_CXX_FLAGS=${FLAGS} -DCMAKE_PREFIX_PATH=${work}/moved)
run(${CMAKE_COMMAND} --build ${work}/example)
run(${work}/example/multiply)
if(NOT output STREQUAL "3 3 9 9 6 32 \n")
  message(FATAL_ERROR "The example printed a wrong product: ${output}")
endif()
if(HAS_CLI)
  run(${work}/moved/bin/sievemm info)
endif()
