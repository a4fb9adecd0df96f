# Writes OUTPUT, a source file with the text of each of KERNELS and of all that those include, for the run-time
# compiler. Names are paths from one of ROOTS.
cmake_minimum_required(VERSION 3.25)
set(pending ${KERNELS})
while(pending)
  list(POP_FRONT pending name)
  if(name IN_LIST names)
    continue()
  endif()
  list(APPEND names ${name})
  unset(path)
  find_file(path ${name} PATHS ${ROOTS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  file(READ ${path} text)
  string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
  string(REPLACE " " "\\ " escaped ${path})
  string(APPEND inputs " ${escaped}")
  string(REGEX MATCHALL "#include \"[^\"]+" included "${text}")
  list(TRANSFORM included REPLACE "#include \"" "")
  list(APPEND pending ${included})
endwhile()

file(WRITE ${OUTPUT}.d "${OUTPUT}:${inputs}\n")
file(WRITE ${OUTPUT} "#include \"cuda/jit/nvrtc.hpp\"

std::span<const sievemm::gpu::EmbeddedHeader> sievemm::gpu::embedded_headers() {
  static constexpr EmbeddedHeader kHeaders[] = {
${entries}  };
  return kHeaders;
}
")
