#include "report.hpp"

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <utility>

namespace sievemm::cli {
namespace {

/// Replaces control characters, so that a name from a file can't command the terminal.
std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7f; }, '?');
  return result;
}

}  // namespace

Report::Report(std::string speaker, bool wants_json) : speaker_(std::move(speaker)), wants_json_(wants_json) {}

void Report::print(std::string_view text) const {
  if (!wants_json_) std::cout << printable(text) << std::flush;
}

void Report::set_json(const Json& object) { json_ = object.dump(2, ' ', false, Json::error_handler_t::replace); }

void Report::note(std::string_view message) const { std::cerr << speaker_ + ": " + printable(message) + "\n"; }

void Report::error(std::string_view message) {
  note(message);
  set_json({{"error", message}});
}

bool Report::finish() const {
  if (wants_json_) std::cout << json_ << '\n';
  return std::cout.flush().good();
}

}  // namespace sievemm::cli
