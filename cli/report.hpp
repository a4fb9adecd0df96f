#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace sievemm::cli {

using Json = nlohmann::ordered_json;

/// All that a command says. It gives its result both ways, and --json decides which one standard output gets.
class Report {
 public:
  Report(std::string speaker, bool wants_json);

  /// Writes at once, unless --json was given. The text brings its own line ends.
  void print(std::string_view text) const;
  /// Keeps the object for finish().
  void set_json(const Json& object);
  /// A message on standard error, after "sievemm COMMAND: ".
  void note(std::string_view message) const;
  /// A note, and the key "error" as the whole of the JSON object.
  void error(std::string_view message);

  /// Writes the JSON object if it is wanted. Returns whether standard output took all that it was given.
  bool finish() const;

 private:
  std::string speaker_;
  bool wants_json_;
  std::string json_ = "{}";
};

}  // namespace sievemm::cli
