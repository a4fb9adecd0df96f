# Writes OUTPUT, a source file that holds the text of each of HEADERS (paths from ROOT) for the run-time compiler.
set(entries "")
foreach(header IN LISTS HEADERS)
  file(READ ${ROOT}/${header} text)
  string(APPEND entries "    {\"${header}\", R\"embedded(${text})embedded\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"cuda/jit/nvrtc.hpp\"

std::span<const sievemm::gpu::EmbeddedHeader> sievemm::gpu::embedded_headers() {
  static constexpr EmbeddedHeader kHeaders[] = {
${entries}  };
  return kHeaders;
}
")
