// Compressed bytes may unpack to a thousand times their size, so memory is taken only once the size is known and
// checked.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "io/mapped_file.hpp"

namespace sievemm::io {

struct Unpacker {
  /// Fills the buffer, unless the data ends first, and returns the count of bytes. Refuses damaged data.
  std::function<std::size_t(char* buffer, unsigned size)> read;
  std::size_t packed_bytes = 0;
};

/// Refuses a job that takes more than half of the machine's memory.
void require_room_to_unpack(std::size_t bytes);

/// Enough of the start of a .npy file to hold its header.
std::string unpack_npy_start(const Unpacker& source);

/// A .npy file. It takes the memory that its header calls for, and no more.
MappedFile unpack_npy(const Unpacker& source);

/// `start`, then the rest of the data. Refuses it unless that makes `size` bytes.
MappedFile unpack(const Unpacker& source, std::size_t size, const std::string& start = {});

}  // namespace sievemm::io
