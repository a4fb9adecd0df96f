// What a command is. To add one, write its file, declare its factory here and list it in main.cpp.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cli/output/report.hpp"

namespace sievemm::cli {

enum class Status : std::uint8_t {
  success = 0,
  negative_verdict = 1,
  bad_input = 2,
  system_failure = 3,
  interrupted = 130
};

/// An argument of a command. main.cpp hands these to CLI11, so that no other file has to compile it.
struct Option {
  /// Takes the text that the user gave, and throws InputError if it is bad. main.cpp adds the option's name.
  using Setter = std::function<void(const std::string&)>;

  std::string names;  ///< "-o,--output", or "W" for a positional argument
  std::string value;  ///< how the help shows its value, such as "FILE"; empty for a flag
  std::string help;
  Setter set;
  bool required = false;
  bool repeatable = false;
  std::string group = "Options";  ///< its heading in the help; without one it is not listed
};

/// A Setter that keeps the text, or what `parse` makes of it.
template <class Target, class Parse = std::identity>
Option::Setter into(Target& target, Parse parse = {}) {
  return [&target, parse](const std::string& text) { target = parse(text); };
}

inline Option flag(std::string names, std::string help, bool& target) {
  return {std::move(names), "", std::move(help), [&target](const std::string&) { target = true; }};
}

inline Option required(Option option) {
  option.required = true;
  return option;
}

inline Option repeatable(Option option) {
  option.repeatable = true;
  return option;
}

class Command {
 public:
  virtual ~Command() = default;

  /// They write to this object's members. Every command also gets --json and --help.
  virtual std::vector<Option> options() = 0;
  /// Throws InputError or SystemError, which main.cpp reports.
  virtual Status run(Report& report) = 0;
};

std::unique_ptr<Command> info_command();
std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> prune_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> quantize_command();
std::unique_ptr<Command> compress_command();
std::unique_ptr<Command> pack_command();
std::unique_ptr<Command> unpack_command();
std::unique_ptr<Command> matmul_command();
std::unique_ptr<Command> verify_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> tiles_command();
std::unique_ptr<Command> tune_command();
std::unique_ptr<Command> precompile_command();
std::unique_ptr<Command> fit_command();

}  // namespace sievemm::cli
