#include "bench/report/json.hpp"

#include "core/printable.hpp"

namespace sievemm::bench {
namespace {

std::string csv_field(const Json& value) {
  if (value.is_null()) return "";
  if (!value.is_string()) return value.dump();
  std::string text = printable(value.get<std::string>());
  // A spreadsheet would run a file name that starts like a formula.
  if (text.find_first_of("=+-@") == 0) text.insert(text.begin(), '\'');
  if (text.find_first_of(",\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string csv_line(const Json& values) {
  std::string line;
  for (const Json& value : values) line += ',' + csv_field(value);
  return line.substr(1) + '\n';
}

}  // namespace

std::string csv_of(const Json& records) {
  if (records.empty()) return "";
  Json keys = Json::array();
  for (const auto& [key, value] : records.front().items()) keys.push_back(key);
  std::string text = csv_line(keys);
  for (const Json& record : records) text += csv_line(record);
  return text;
}

}  // namespace sievemm::bench
