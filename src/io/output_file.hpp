#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/descriptor.hpp"
#include "io/destination.hpp"

namespace sievemm::io {

inline constexpr std::string_view kHiddenPrefix = ".sievemm-";

/// A new name for something that is still being written.
std::string hidden_name();

/// A file that appears whole or not at all. It is written in the same folder, unnamed or hidden, then renamed.
class OutputFile {
 public:
  explicit OutputFile(Destination destination);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  /// Removes what was not committed.
  ~OutputFile();

  void write_at(std::int64_t offset, std::string_view bytes);
  /// Returns the file's size.
  std::int64_t commit();

  const Destination& destination() const { return destination_; }

 private:
  Destination destination_;
  std::string hidden_path_;
  Descriptor file_;
  std::int64_t size_ = 0;
  bool committed_ = false;
};

}  // namespace sievemm::io
