// The work needs PyTorch, so this checks the arguments and then becomes the Python package's command.
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "cli/parse.hpp"
#include "cli/quantization.hpp"
#include "core/printable.hpp"
#include "core/text.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm::cli {
namespace {

constexpr const char* kInstallTheExtra =
    "Install the Python package with its torch extra, by `pip install '.[torch]'` in sievemm's source, and run the "
    "`sievemm` that comes with it.";

/// Its arguments are the remedy, a folder to look for the package in, and NAME=VALUE for each option.
constexpr const char* kStartCompress = R"(
import json, sys
remedy, folder, *words = sys.argv[1:]
if folder:
    sys.path.insert(0, folder)
try:
    import accelerate, torch, transformers
    from sievemm.torch.compression.command import main
except ImportError as error:
    message = f"It needs PyTorch and transformers, and Python says: {error}. {remedy}"
    print(f"sievemm compress: {message}", file=sys.stderr)
    if "json=" in words:
        print(json.dumps({"error": message}))
    sys.exit(3)
sys.exit(main(words))
)";

class Compress final : public Command {
 public:
  std::vector<Option> options() override {
    const auto pattern = [](std::string_view text) { return name(parse_pattern(text)); };
    const auto device = [](std::string_view text) {
      const std::optional<Device> chosen = parse_device(text);
      return chosen ? name(*chosen) : "";
    };
    std::vector<Option> all = {
        required({"MODEL", "FOLDER", "A checkpoint, or a name on the Hugging Face Hub", passed("model")}),
        required({"-o,--output", "FOLDER", "A new or empty folder for the packed checkpoint", passed("output")}),
        {"--sparsity", "S", "The share of weights to set to zero: 0.5 or 50%", passed("sparsity", parse_sparsity)},
        {"--pattern", "2:4|1:2", "Instead of --sparsity: keep half of each group", passed("pattern", pattern)}};
    flags_.add_options(all, false);
    all.insert(
        all.end(),
        {{"--text", "FILE", "Calibrate on this text, and not on one that the model writes", passed("text")},
         {"--windows", "N", "The most windows to take from it; 2048 on a GPU and 32 on a CPU unless given",
          passed("windows", parse_positive)},
         {"--test-text", "FILE", "Measure the loss on this text", passed("test_text")},
         {"--effort", "E", "Multiplies the training and about the time; 1 unless given, and 0 trains nothing",
          passed("effort", parse_tolerance)},
         repeatable({"--include", "GLOB", "Compress only the layers whose whole name matches", passed("include")}),
         repeatable({"--exclude", "GLOB", "Leave these layers as they are", passed("exclude")}),
         {"--device", "auto|cpu|cuda[:N]", "Where the work is done", passed("device", device)},
         {"--seed", "N", "The same one gives the same model; 0 unless given",
          passed("seed", [](std::string_view text) { return parse_integer(text, 0); })}});
    return all;
  }

  Status run(Report& report) override {
    if (const std::optional<QuantizeOptions> chosen = flags_.chosen()) {
      words_.push_back(fmt::format("weight_format={}", name(chosen->format)));
      if (chosen->group) words_.push_back("group=" + name(*chosen->group));
      if (chosen->zero_points) words_.emplace_back("zero_points=");
    }
    if (report.wants_json()) words_.emplace_back("json=");
    const auto [python, folder] = interpreter();
    words_.insert(words_.begin(), {python, "-P", "-c", kStartCompress, kInstallTheExtra, folder});
    std::vector<char*> arguments;
    arguments.reserve(words_.size() + 1);
    for (std::string& word : words_) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execvp(python.c_str(), arguments.data());
    throw SystemError(fmt::format("It needs Python, and cannot run '{}': {}. {}", printable(python),
                                  std::generic_category().message(errno), kInstallTheExtra));
  }

 private:
  template <class Parse = std::identity>
  Option::Setter passed(const char* key, Parse parse = {}) {
    return [this, key, parse](const std::string& text) { words_.push_back(fmt::format("{}={}", key, parse(text))); };
  }

  /// With the folder of the package, if this program lies in the build folder that `make` leaves.
  static std::pair<std::string, std::string> interpreter() {
    if (const std::string named = environment("SIEVEMM_PYTHON"); !named.empty()) return {named, ""};
    const std::filesystem::path build = std::filesystem::canonical("/proc/self/exe").parent_path().parent_path();
    const std::filesystem::path python = build.parent_path() / ".venv/bin/python";
    if (exists(build / "python/sievemm") && exists(python)) return {python, build / "python"};
    return {"python3", ""};
  }

  QuantizationFlags flags_;
  std::vector<std::string> words_;
};

}  // namespace

std::unique_ptr<Command> compress_command() { return std::make_unique<Compress>(); }

}  // namespace sievemm::cli
