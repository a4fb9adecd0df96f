#include "sievemm/prune.hpp"

#include "core/fail.hpp"
#include "parse.hpp"
#include "rewrite.hpp"

namespace sievemm::cli {
namespace {

class Prune final : public Rewrite {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = Rewrite::options();
    all.push_back(
        {"--sparsity", "S", "The share of weights to set to zero: 0.7 or 70%", into(sparsity_, parse_sparsity)});
    all.push_back({"--per", "matrix|row", "Prune that share of the matrix (the default), or of each row",
                   into(per_, parse_prune_scope)});
    all.push_back({"--pattern", "2:4|1:2", "Instead of --sparsity: keep half of each group along a row",
                   into(pattern_, parse_pattern)});
    all.push_back({"--method", "strip|tile", "Make the pattern along the rows (the default), or along the columns too",
                   into(method_, parse_prune_method)});
    return all;
  }

 private:
  void check_options() const override {
    if (!sparsity_ && !pattern_) refuse("--sparsity or --pattern is required, as in --sparsity 70% or --pattern 2:4.");
    if (sparsity_ && pattern_) refuse("--pattern {} sets the sparsity to 50%. Drop it or --sparsity.", name(*pattern_));
    if (per_ && pattern_) refuse("--per goes with --sparsity, and not with --pattern. Drop it.");
    if (method_ && sparsity_) refuse("--method goes with --pattern, and not with --sparsity. Drop it.");
  }

  Taken taken() const override { return Taken::weights; }

  Matrix pruned(const Matrix& weight) const {
    return pattern_ ? prune(weight, *pattern_, method_.value_or(PruneMethod::strip))
                    : prune(weight, {sparsity_.value_or(0), per_.value_or(PruneScope::matrix)});
  }

  void rewrite(const Chosen& chosen, TensorWriter& output, Listed& row) const override {
    const auto make = [this, &source = chosen.source, again = chosen.again, &row] {
      const Matrix weight = pruned(source.oriented(row.name, again()));
      const Matrix stored = source.oriented(row.name, weight);
      row = source.listed(row.name, stored);
      return to_dense(stored);
    };
    output.add(chosen.name, chosen.matrix.dtype(), shape_of(chosen.matrix), make);
  }

  std::optional<double> sparsity_;
  std::optional<PruneScope> per_;
  std::optional<Pattern> pattern_;
  std::optional<PruneMethod> method_;
};

}  // namespace

std::unique_ptr<Command> prune_command() { return std::make_unique<Prune>(); }

}  // namespace sievemm::cli
