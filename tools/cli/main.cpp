#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <csignal>
#include <new>
#include <span>

#include "cli/command.hpp"
#include "cli/sudden_end.hpp"
#include "core/allocation.hpp"
#include "core/context.hpp"
#include "core/options.hpp"

namespace sievemm::cli {
namespace {

struct Entry {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
};

constexpr std::array kCommands = {
    Entry{"info", "Show the devices, the driver and the compiler, and why a GPU is not usable", info_command},
    Entry{"inspect", "List the tensors of a file, with their sparsity", inspect_command},
    Entry{"prune", "Set the smallest weights to zero", prune_command},
    Entry{"check", "Find the groups that violate the 2:4 or 1:2 pattern", check_command},
    Entry{"quantize", "Round matrices to 4 or 8 bits, with scales", quantize_command},
    Entry{"compress", "Prune or quantise a model, and train it back towards the original", compress_command},
    Entry{"pack", "Store matrices without their zeros", pack_command},
    Entry{"unpack", "Store matrices dense", unpack_command},
    Entry{"matmul", "Compute Y[n,m] = X[n,k] * W[m,k]^T, with scales, a bias and an activation", matmul_command},
    Entry{"verify", "Judge whether Y is that product, up to rounding", verify_command},
    Entry{"bench", "Verify and time sievemm beside other libraries", bench_command},
    Entry{"tiles", "List the tile shapes that a GPU can run, or explain one", tiles_command},
    Entry{"tune", "Time the candidate kernels for given shapes, and save the winners", tune_command},
    Entry{"precompile", "Fill a folder with kernels, for machines without NVRTC", precompile_command},
    Entry{"fit", "Time the kernels and fit the planner's rates again, after changing a kernel", fit_command},
};

using Arguments = std::span<char*>;

const Entry* find_command(Arguments arguments) {
  const auto word = std::ranges::find_if(arguments, [](std::string_view text) { return text != "--json"; });
  if (word == arguments.end()) return nullptr;
  const auto* entry = std::ranges::find(kCommands, std::string_view(*word), &Entry::name);
  return entry != kCommands.end() ? entry : nullptr;
}

void declare(CLI::App& app, const Option& option) {
  const auto set = [option](const std::string& text) {
    about(option.names.substr(option.names.rfind(',') + 1), [&] { option.set(text); });
  };
  if (option.value.empty()) {
    app.add_flag_callback(option.names, [set] { set(""); }, option.help);
    return;
  }
  const auto set_each = [set](const CLI::results_t& texts) {
    std::ranges::for_each(texts, set);
    return true;
  };
  CLI::Option* added = app.add_option(option.names, set_each, option.help);
  added->type_name(option.value)->required(option.required)->group(option.group);
  if (option.repeatable) added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (option.repeatable && added->get_positional()) added->expected(0, -1)->allow_extra_args();
}

/// Returns false if the arguments only asked for the help or the version, which it has then printed.
bool parse(CLI::App& app, const std::vector<std::string>& words) {
  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
    return true;
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    refuse("{}. See `{} --help`.", error.what(), app.get_name());
  }
}

Status run_without_command(Arguments arguments) {
  CLI::App app("Multiplies activations by pruned and quantised weights.", "sievemm");
  app.set_version_flag("--version", "sievemm " SIEVEMM_VERSION);
  app.footer("`sievemm COMMAND --help` lists a command's options.");
  app.allow_extras();
  std::string known;
  for (const Entry& entry : kCommands) {
    app.add_subcommand(entry.name, entry.summary)->group("Commands");
    known += fmt::format("{}{}", known.empty() ? "" : ", ", entry.name);
  }
  if (!parse(app, {arguments.begin(), arguments.end()})) return Status::success;
  if (arguments.empty()) refuse("Give a command: {}. See `sievemm --help`.", known);
  refuse("'{}' is not a command. Start with one of {}.", arguments[0], known);
}

Status run(const Entry& entry, Arguments arguments, Report& report) {
  const std::unique_ptr<Command> command = entry.make();
  CLI::App app(entry.summary, fmt::format("sievemm {}", entry.name));
  for (const Option& option : command->options()) declare(app, option);
  declare(app, {"--json", "", "Print one JSON object on standard output", [](const std::string&) {}});
  std::vector<std::string> words(arguments.begin(), arguments.end());
  words.erase(std::ranges::find(words, entry.name));
  app.allow_extras();  // CLI11's own message lists them backwards
  if (!parse(app, words)) return Status::success;
  if (app.remaining_size() > 0) {
    std::vector<std::string> extras = app.remaining();
    std::erase(extras, "--");
    refuse("'{}' is not an argument that it takes. See `{} --help`.", extras.at(0), app.get_name());
  }
  return command->run(report);
}

Status run_and_report_errors(const Entry* entry, Arguments arguments, Report& report) {
  try {
    return entry != nullptr ? run(*entry, arguments, report) : run_without_command(arguments);
  } catch (const TwoLineRefusal& error) {
    report.error(error.what());
    return Status::bad_input;
  } catch (const InputError& error) {
    report.error(printable(error.what()));
    return Status::bad_input;
  } catch (const std::bad_alloc&) {
    report.error(kOutOfMemory);
  } catch (const std::exception& error) {
    report.error(error.what());
  }
  return Status::system_failure;
}

/// The library's remedies, in the command's words.
std::string spell_option(std::string_view name, std::string_view value) {
  if (name == "pattern") return "sievemm prune " + as_flag(name, value);
  if (name == "dequantize") return "sievemm unpack --dequantize";
  if (name == "transpose") return fmt::format("add {} to --transpose or take it out", value);
  return as_flag(name == "precision" ? "dtype" : name, value);
}

Status run_program(Arguments arguments) {
  spell_options_with(spell_option);
  const auto has = [&](std::string_view word) { return std::ranges::count(arguments, word) > 0; };
  const Entry* entry = find_command(arguments);
  // Known before parsing, since an error in the arguments is reported in the same way as any other.
  const bool wants_json = has("--json") && !has("--help") && !has("-h") && (entry != nullptr || !has("--version"));
  Report report(entry != nullptr ? fmt::format("sievemm {}", entry->name) : "sievemm", wants_json);
  const Status status = run_and_report_errors(entry, arguments, report);
  if (report.finish()) return status;
  report.note("Cannot write to standard output.");
  return Status::system_failure;
}

}  // namespace
}  // namespace sievemm::cli

int main(int count, char** arguments) {
  // A write past `ulimit -f` then fails as one to a full disk does, and the unfinished file is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  const sievemm::cli::SuddenEndIsFailure guard;
  return static_cast<int>(sievemm::cli::run_program({arguments + 1, arguments + count}));
}
