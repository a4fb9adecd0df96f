// The offsets of the fields are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.
#include "io/formats/zip.hpp"

#include <zlib.h>

#include <algorithm>
#include <limits>
#include <memory>
#include <new>
#include <utility>

#include "core/element.hpp"
#include "core/fail.hpp"

namespace sievemm::io {
namespace {

[[noreturn]] void refuse_damage(std::string_view fault) { refuse("{}. Copy or save the file again.", fault); }

std::string_view part(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) refuse_damage("A record of the archive is cut short");
  return bytes.substr(offset, size);
}

std::uint64_t field(std::string_view record, std::size_t offset, int size) {
  return load_bits(part(record, offset, size).data(), 8 * size, 0);
}

/// All from the signature on.
std::string_view record_at(std::string_view bytes, std::uint64_t offset, std::string_view signature) {
  if (part(bytes, offset, signature.size()) != signature) refuse_damage("A record of the archive is missing");
  return bytes.substr(offset);
}

std::string_view central_directory(std::string_view file) {
  constexpr std::size_t kReach = 22 + 0xffff;  // the end record, and the longest comment
  constexpr std::size_t kLocatorBytes = 20;
  const std::string_view tail = file.substr(file.size() - std::min(file.size(), kReach));
  const std::size_t found = tail.rfind("PK\5\6");
  if (found == std::string_view::npos) {
    refuse("It is not a ZIP archive, or was cut short. Write it with numpy.savez or scipy.sparse.save_npz.");
  }
  std::size_t end = file.size() - tail.size() + found;
  const bool is_zip64 = end >= kLocatorBytes && file.substr(end - kLocatorBytes).starts_with("PK\6\7");
  if (is_zip64) end = field(file, end - kLocatorBytes + 8, 8);
  const std::string_view record = record_at(file, end, is_zip64 ? "PK\6\6" : "PK\5\6");
  const std::string_view directory = is_zip64 ? part(file, field(record, 48, 8), field(record, 40, 8))
                                              : part(file, field(record, 16, 4), field(record, 12, 4));
  if (directory.end() != record.begin()) refuse_damage("The archive's directory is not where its end record says");
  return directory;
}

std::string_view zip64_fields(std::string_view extra) {
  while (!extra.empty()) {
    const std::string_view fields = part(extra, 4, field(extra, 2, 2));
    if (field(extra, 0, 2) == 1) return fields;
    extra.remove_prefix(4 + fields.size());
  }
  return {};
}

/// Cuts the first entry off the directory.
ZipMember take_member(const MappedFile& archive, std::string_view& directory) {
  const std::string_view entry = record_at(directory, 0, "PK\1\2");
  const std::string_view member_name = part(entry, 46, field(entry, 28, 2));
  const std::string_view extra = part(entry, 46 + member_name.size(), field(entry, 30, 2));
  directory.remove_prefix(part(entry, 0, 46 + member_name.size() + extra.size() + field(entry, 32, 2)).size());

  // Each number that is too large for its field stands among the ZIP64 fields, in this order.
  std::size_t widened = 0;
  const auto wide_field = [&](std::size_t offset) {
    const std::uint64_t narrow = field(entry, offset, 4);
    return narrow == 0xffffffff ? field(zip64_fields(extra), 8 * widened++, 8) : narrow;
  };
  wide_field(24);  // the unpacked size, which the .npy header gives too
  const std::uint64_t stored_size = wide_field(20);
  const std::string_view local = record_at(archive.bytes(), wide_field(42), "PK\3\4");
  if (part(local, 30, field(local, 26, 2)) != member_name) refuse_damage("A member has two names");
  return {.archive = archive,
          .name = member_name,
          .data = part(local, 30 + member_name.size() + field(local, 28, 2), stored_size),
          .flags = field(entry, 8, 2),
          .method = field(entry, 10, 2),
          .crc = field(entry, 16, 4)};
}

class MemberReader {
 public:
  explicit MemberReader(ZipMember member) : member_(std::move(member)) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  MemberReader(const MemberReader&) = delete;
  MemberReader& operator=(const MemberReader&) = delete;
  ~MemberReader() { inflateEnd(&stream_); }

  std::size_t read(char* buffer, unsigned size) {
    const std::size_t count = member_.method == Z_DEFLATED ? inflate_into(buffer, size) : copy_into(buffer, size);
    crc_ = crc32(crc_, reinterpret_cast<const Bytef*>(buffer), count);
    if (count < size && crc_ != member_.crc) refuse_damage("Its checksum is wrong");
    return count;
  }

 private:
  std::size_t copy_into(char* buffer, unsigned size) {
    const std::size_t count = member_.data.copy(buffer, size);
    member_.data.remove_prefix(count);
    return count;
  }

  std::size_t inflate_into(char* buffer, unsigned size) {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer);
    stream_.avail_out = size;
    for (int status = Z_OK; status != Z_STREAM_END && stream_.avail_out > 0;) {
      const std::string_view rest = member_.data.substr(stream_.total_in, std::numeric_limits<uInt>::max());
      stream_.next_in = reinterpret_cast<const Bytef*>(rest.data());
      stream_.avail_in = rest.size();
      status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && status != Z_STREAM_END) refuse_damage("Its compressed data is damaged");
    }
    return size - stream_.avail_out;
  }

  ZipMember member_;
  z_stream stream_ = {};
  uLong crc_ = 0;
};

}  // namespace

Unpacker ZipMember::open() const {
  if ((flags & 1) != 0) refuse("It is encrypted. Unpack it with unzip, and name its .npy file.");
  if (method != 0 && method != Z_DEFLATED) {
    refuse(
        "It has ZIP's compression method {}, but sievemm reads only stored and deflated members, as NumPy writes "
        "them. Save it again with numpy.savez_compressed.",
        method);
  }
  const auto reader = std::make_shared<MemberReader>(*this);
  return {[reader](char* buffer, unsigned size) { return reader->read(buffer, size); }, data.size()};
}

std::vector<ZipMember> list_zip(const MappedFile& archive) {
  std::vector<ZipMember> members;
  std::size_t claimed = 0;
  for (std::string_view directory = central_directory(archive.bytes()); !directory.empty();) {
    const ZipMember member = take_member(archive, directory);
    // Members that share their data would multiply the work.
    claimed += member.data.size();
    if (claimed > archive.bytes().size()) refuse_damage("Its members claim more bytes than the file has");
    if (!member.name.ends_with('/')) members.push_back(member);
  }
  return members;
}

}  // namespace sievemm::io
