#include "cli/tensors/rewrite.hpp"
#include "core/fail.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm::cli {
namespace {

class Pack final : public Rewrite {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = Rewrite::options();
    all.push_back(
        {"--pattern", "2:4|1:2", "Refuse weights that don't have this pattern", into(pattern_, parse_pattern)});
    return all;
  }

 private:
  Taken taken() const override { return pattern_ ? Taken::experts : Taken::matrices; }

  static void require_pattern(const Chosen& chosen, Pattern pattern) {
    const PatternCheck result = chosen.source.check(chosen.name, chosen.tensor, pattern);
    if (result.ok()) return;
    throw TwoLineRefusal(
        fmt::format("{}: {} {}", chosen.source.path(), chosen.source.subject(chosen.name), to_string(result)),
        fmt::format("Prune it first with `sievemm prune --pattern {}`, or drop --pattern to pack it as it is.",
                    name(pattern)));
  }

  void rewrite(const Chosen& chosen, TensorWriter& output, Listed& row) const override {
    if (pattern_) require_pattern(chosen, *pattern_);
    row = chosen.source.listed(chosen.name, chosen.tensor);
    row.form = add_packed(chosen, output);
  }

  std::optional<Pattern> pattern_;
};

}  // namespace

std::unique_ptr<Command> pack_command() { return std::make_unique<Pack>(); }

}  // namespace sievemm::cli
