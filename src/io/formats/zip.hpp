// The members of a ZIP archive. zlib unpacks and checks them; only the directory is read here, because minizip as
// Debian 12 ships it misreads ZIP64, which NumPy writes from 2 GiB up.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "io/mapped_file.hpp"
#include "io/unpacking.hpp"

namespace sievemm::io {

struct ZipMember {
  MappedFile archive;  ///< keeps the views alive
  std::string_view name = {};
  std::string_view data = {};  ///< as it is stored
  std::uint64_t flags = 0;
  std::uint64_t method = 0;
  std::uint64_t crc = 0;

  /// Each call starts afresh, so threads may share a member. The CRC is checked at the end of the data.
  Unpacker open() const;
};

/// Without folders. Nothing is unpacked yet.
std::vector<ZipMember> list_zip(const MappedFile& archive);

}  // namespace sievemm::io
