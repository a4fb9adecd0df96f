#include "io/unpacking.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "core/fail.hpp"
#include "io/formats/npy.hpp"

namespace sievemm::io {
namespace {

constexpr std::size_t kMaxDeflateRatio = 1032;
constexpr std::size_t kPieceBytes = 1 << 16;

std::size_t most_bytes(const Unpacker& source) { return source.packed_bytes * kMaxDeflateRatio; }

[[noreturn]] void refuse_length(std::size_t size, std::string_view fault) {
  refuse("Its header calls for {} bytes, but it unpacks to {}. Copy or save it again.", size, fault);
}

}  // namespace

void require_room_to_unpack(std::size_t bytes) {
  const std::size_t limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
  if (bytes <= limit) return;
  refuse(
      "Unpacked, it takes {} bytes, past the limit of {}, half of this machine's memory. Save it uncompressed, as "
      ".npy or .safetensors.",
      bytes, limit);
}

std::string unpack_npy_start(const Unpacker& source) {
  std::string start(std::min(kMaxNpyStart, most_bytes(source)), '\0');
  start.resize(source.read(start.data(), start.size()));
  return start;
}

MappedFile unpack_npy(const Unpacker& source) {
  const std::string start = unpack_npy_start(source);
  return unpack(source, npy_file_size(start), start);
}

MappedFile unpack(const Unpacker& source, std::size_t size, const std::string& start) {
  if (size > most_bytes(source)) refuse_length(size, "fewer: it was cut short");
  require_room_to_unpack(size);
  const Tensor memory = zeros(DType::u8, {static_cast<std::int64_t>(size)});
  std::size_t filled = 0;
  std::string piece = start;
  do {
    if (piece.size() > size - filled) refuse_length(size, "more");
    // Pages that are never written take no memory, and zeros are what packs best.
    if (piece.find_first_not_of('\0') != std::string::npos) piece.copy(memory.as<char>() + filled, piece.size());
    filled += piece.size();
    piece.resize(kPieceBytes);
    piece.resize(source.read(piece.data(), kPieceBytes));
  } while (!piece.empty());
  if (filled < size) refuse_length(size, "fewer: it was cut short");
  return MappedFile({memory.as<char>(), size}, memory.owner);
}

}  // namespace sievemm::io
