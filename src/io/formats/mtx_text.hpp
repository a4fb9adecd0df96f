// The words and numbers of a Matrix Market file.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/fail.hpp"
#include "sievemm/dtype.hpp"

namespace sievemm::io::mtx {

enum class Symmetry : std::uint8_t { general, symmetric, skew };

struct Header {
  bool is_array = false;
  bool is_pattern = false;
  DType dtype = DType::f64;  ///< or s64 or u64, so that a value is always 64 bits
  Symmetry symmetry = Symmetry::general;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t entries = 0;    ///< as announced, which proves nothing
  std::int64_t size_line = 0;  ///< where they were
};

[[noreturn]] inline void refuse_line(std::int64_t line, std::string_view message) {
  refuse("Line {}: {}", line, message);
}

/// Walks over the lines that hold something, and names the current one in each error.
class Lines {
 public:
  explicit Lines(std::string_view text);

  /// Reads the banner and the sizes. Call it first.
  Header read_header();
  /// Moves to the next line that is not blank or a comment. False at the end of the file.
  bool advance();
  /// Refuses the line unless it has this many words. `form` names them.
  void require_words(int count, std::string_view form) const;
  std::int64_t whole_number(int word, std::string_view what, std::int64_t least, std::int64_t most) const;
  /// The bits of the word as an f64, s64 or u64.
  std::uint64_t value(int word, DType dtype) const;
  std::int64_t number() const { return number_; }

 private:
  static constexpr int kMaxWords = 5;

  std::string_view next_line();
  void split_words(std::string_view line);
  Header read_banner();

  std::string_view rest_;
  std::string_view line_;
  std::array<std::string_view, kMaxWords + 1> words_;
  int word_count_ = 0;
  std::int64_t number_ = 0;
};

}  // namespace sievemm::io::mtx
