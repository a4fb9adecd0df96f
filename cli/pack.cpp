#include "core/fail.hpp"
#include "rewrite.hpp"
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
  Taken taken() const override { return pattern_ ? Taken::weights : Taken::matrices; }

  void require_fit(const Matrix& matrix, const std::string& subject) const override {
    if (!pattern_) return;
    if (const PatternCheck result = check(matrix, *pattern_); !result.ok()) {
      refuse("{} {}\nPrune it first with `sievemm prune --pattern {}`, or drop --pattern to pack it as it is.", subject,
             to_string(result), name(*pattern_));
    }
  }

  void rewrite(const Matrix& matrix, FileWriter& output, Listed& row) const override {
    row = describe(row.name, matrix);
    row.form = output.add_packed(row.name, matrix);
  }

  std::optional<Pattern> pattern_;
};

}  // namespace

std::unique_ptr<Command> pack_command() { return std::make_unique<Pack>(); }

}  // namespace sievemm::cli
