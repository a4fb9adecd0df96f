#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "sievemm/error.hpp"

namespace sievemm::cli {

using Json = nlohmann::ordered_json;

/// A refusal with its remedy on a second line. In any other, a line end is a name's, and is escaped.
class TwoLineRefusal : public InputError {
 public:
  TwoLineRefusal(std::string_view finding, std::string_view remedy);
};

/// All that a command says. It gives its result both ways, and --json decides which one standard output gets.
class Report {
 public:
  Report(std::string speaker, bool wants_json);

  bool wants_json() const { return wants_json_; }

  /// Writes at once, unless --json was given. The text brings its own line ends, so names in it must be printable().
  void print(std::string_view text) const;
  /// The same for one line, which may hold any name.
  void print_line(std::string_view line) const;
  /// Keeps the object for finish().
  void set_json(const Json& object);
  /// One line on standard error, after "sievemm COMMAND: ".
  void note(std::string_view message) const;
  /// The same with its line ends kept, and the key "error" as the whole of the JSON object.
  void error(std::string_view message);

  /// Writes the JSON object if it is wanted. Returns whether standard output took all that it was given.
  bool finish() const;

 private:
  std::string speaker_;
  bool wants_json_;
  std::string json_ = "{}";
};

}  // namespace sievemm::cli
