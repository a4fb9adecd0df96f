#include "cli/output/report.hpp"

#include <iostream>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/printable.hpp"

namespace sievemm::cli {

TwoLineRefusal::TwoLineRefusal(std::string_view finding, std::string_view remedy)
    : InputError(printable(finding) + '\n' + printable(remedy)) {}

Report::Report(std::string speaker, bool wants_json) : speaker_(std::move(speaker)), wants_json_(wants_json) {}

void Report::print(std::string_view text) const {
  if (!wants_json_) std::cout << printable_lines(text) << std::flush;
}

void Report::print_line(std::string_view line) const { print(printable(line) + '\n'); }

/// In ASCII, since JSON reaches terminals too.
void Report::set_json(const Json& object) { json_ = object.dump(2, ' ', true, Json::error_handler_t::replace); }

void Report::note(std::string_view message) const { std::cerr << speaker_ + ": " + printable(message) + "\n"; }

void Report::error(std::string_view message) {
  std::cerr << speaker_ + ": " + printable_lines(message) + "\n";
  set_json({{"error", message}});
}

bool Report::finish() const {
  if (wants_json_) std::cout << json_ << '\n';
  return std::cout.flush().good();
}

}  // namespace sievemm::cli
