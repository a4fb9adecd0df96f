#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sievemm::cli {

enum class Align : std::uint8_t { left, right };

struct Column {
  std::string title;
  Align align = Align::left;
};

/// Text in columns as wide as their widest cell.
class Table {
 public:
  explicit Table(std::vector<Column> columns);

  /// One cell a column.
  void add_row(std::vector<std::string> cells);
  /// The titles, then the rows, each with its line end.
  std::string text() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

/// "512 B" or "1.25 MiB".
std::string format_bytes(std::int64_t bytes);
/// "70.0%" for 0.7.
std::string format_percent(double fraction);

}  // namespace sievemm::cli
