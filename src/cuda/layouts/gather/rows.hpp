#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sievemm/matrix.hpp"

namespace sievemm::gpu {

/// The nonzeros of a matrix of 16-bit elements, row by row, on the host.
class GatherRows {
 public:
  struct Entry {
    std::uint32_t column;
    std::uint16_t bits;
  };

  /// From any form, without expanding it. A matrix on a GPU is copied to the host a few rows at a time.
  explicit GatherRows(const Matrix& matrix, Stream stream = nullptr);

  std::int64_t rows() const { return std::ssize(starts_) - 1; }
  std::int64_t columns() const { return columns_; }
  std::int64_t nonzeros() const { return starts_.back(); }
  /// From left to right.
  std::span<const Entry> row(std::int64_t index) const {
    return {entries_.data() + starts_[index], entries_.data() + starts_[index + 1]};
  }

 private:
  void append(const Matrix& matrix);

  std::int64_t columns_;
  std::vector<std::int64_t> starts_ = {0};
  std::vector<Entry> entries_;
};

}  // namespace sievemm::gpu
