#include "io/formats/gzip.hpp"

#include <zlib.h>

#include <memory>
#include <new>

#include "core/fail.hpp"
#include "io/descriptor.hpp"
#include "io/unpacking.hpp"

namespace sievemm::io {
namespace {

constexpr std::size_t kFreeTextBytes = 1 << 26;
constexpr std::size_t kMaxTextRatio = 128;

std::size_t read_some(gzFile file, char* buffer, unsigned size) {
  const int count = gzread(file, buffer, size);
  int error = Z_OK;
  gzerror(file, &error);
  if (error == Z_MEM_ERROR) throw std::bad_alloc();
  if (error == Z_ERRNO) fail("Cannot read it: {}.", system_reason());
  if (error != Z_OK) {
    refuse("Its compressed data is {}, as `gunzip -t` shows too. Copy or download it again.",
           error == Z_BUF_ERROR ? "cut short" : "damaged");
  }
  return count;
}

/// No header gives the length of a text, so it is unpacked once without being kept.
std::size_t text_size(const Unpacker& source) {
  const std::size_t limit = kFreeTextBytes + kMaxTextRatio * source.packed_bytes;
  std::string piece(1 << 16, '\0');
  for (std::size_t size = 0; size <= limit;) {
    const std::size_t count = source.read(piece.data(), piece.size());
    if (count == 0) return size;
    size += count;
  }
  refuse(
      "Its {} bytes unpack to over {}, past the limit of 64 MiB and {} times the file's size. If you trust it, "
      "unpack it first, with gunzip.",
      source.packed_bytes, limit, kMaxTextRatio);
}

}  // namespace

MappedFile open_bytes(const std::string& path, Format format) {
  MappedFile stored(path);
  if (!is_gzipped(path)) return stored;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) fail("Cannot open it: {}.", system_reason());
  const Unpacker source = {[&](char* buffer, unsigned size) { return read_some(file.get(), buffer, size); },
                           stored.bytes().size()};
  if (format == Format::npy) return unpack_npy(source);
  const std::size_t size = text_size(source);
  gzrewind(file.get());
  return unpack(source, size);
}

}  // namespace sievemm::io
