#include "sievemm/prune.hpp"

#include <algorithm>

#include "cli/parse.hpp"
#include "cli/tensors/rewrite.hpp"
#include "core/context.hpp"
#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "sparsity/quantized/parts.hpp"
#include "sparsity/scaled.hpp"

namespace sievemm::cli {
namespace {

constexpr std::string_view kBetterWay =
    "`sievemm compress` keeps a model closest to the original, and needs no data. In Python, "
    "sievemm.torch.prune(model, calibration=...) is quicker, and ranks by Wanda's score";

bool parse_score(std::string_view text) {
  if (lower_case(trim(text)) == "magnitude") return true;
  refuse("'{}' is not a score that the command has. Choose magnitude. {}.", text, kBetterWay);
}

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
    all.push_back({"--score", "magnitude", "What ranks the weights. A model needs it said, since that can ruin one",
                   into(names_magnitude_, parse_score)});
    return all;
  }

 private:
  void check_options() const override {
    if (!sparsity_ && !pattern_) refuse("--sparsity or --pattern is required, as in --sparsity 70% or --pattern 2:4.");
    if (sparsity_ && pattern_) refuse("--pattern {} sets the sparsity to 50%. Drop it or --sparsity.", name(*pattern_));
    if (per_ && pattern_) refuse("--per goes with --sparsity, and not with --pattern. Drop it.");
    if (method_ && sparsity_) refuse("--method goes with --pattern, and not with --sparsity. Drop it.");
  }

  void check_input(const Source& input) const override {
    if (names_magnitude_ || !input.is_model()) return;
    refuse(
        "{} is a model, and the command can only prune by magnitude, which ruins one: at 50%, a perplexity of 19 "
        "becomes 323. {}, which gives 33. To prune by magnitude all the same, pass --score magnitude.",
        input.path(), kBetterWay);
  }

  Taken taken() const override { return Taken::experts; }

  Tensor pruned(const Matrix& weight, const std::optional<LayerScales>& scales) const {
    const auto by_magnitude = [this](const Matrix& matrix) {
      return pattern_ ? prune(matrix, *pattern_, method_.value_or(PruneMethod::strip))
                      : prune(matrix, {sparsity_.value_or(0), per_.value_or(PruneScope::matrix)});
    };
    return scales ? prune_scaled(weight, scales->weight, by_magnitude) : by_magnitude(weight);
  }

  ConstTensor pruned(const Source& source, const std::string& tensor_name, const StoredTensor& tensor,
                     const std::optional<LayerScales>& scales) const {
    const auto as_stored = [&](const Matrix& weight) {
      return to_dense(source.oriented(tensor_name, pruned(weight, scales)));
    };
    const std::vector<Matrix> weights = source.weights(tensor_name, tensor);
    if (!source.stack(tensor_name)) return as_stored(weights.at(0));
    const Tensor stack = zeros(dtype_of(tensor), shape_of(tensor));
    char* next = stack.as<char>();
    for (const Matrix& weight : weights) {
      const ConstTensor expert = as_stored(weight);
      next = std::ranges::copy(io::bytes_of(expert), next).out;
    }
    return stack;
  }

  void rewrite(const Chosen& chosen, TensorWriter& output, Listed& row) const override {
    if (const auto* matrix = std::get_if<Matrix>(&chosen.tensor)) {
      about(fmt::format("{}: tensor '{}'", chosen.source.path(), chosen.name), [&] { require_elements(*matrix); });
    }
    const auto make = [this, &source = chosen.source, again = chosen.again, scales = chosen.source.scales(chosen.name),
                       &row] {
      ConstTensor result = pruned(source, row.name, again(), scales);
      row = source.listed(row.name, result.rank() == 2 ? StoredTensor(Matrix(result)) : result);
      row.form = FormKind::dense;
      return result;
    };
    output.add(chosen.name, dtype_of(chosen.tensor), shape_of(chosen.tensor), make);
  }

  bool names_magnitude_ = false;
  std::optional<double> sparsity_;
  std::optional<PruneScope> per_;
  std::optional<Pattern> pattern_;
  std::optional<PruneMethod> method_;
};

}  // namespace

std::unique_ptr<Command> prune_command() { return std::make_unique<Prune>(); }

}  // namespace sievemm::cli
