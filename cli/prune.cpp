#include "sievemm/prune.hpp"

#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "parse.hpp"
#include "rewrite.hpp"

namespace sievemm::cli {
namespace {

PruneScope parse_scope(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "row") return PruneScope::row;
  if (word == "matrix") return PruneScope::matrix;
  refuse("'{}' is not a scope. Choose matrix or row.", text);
}

class Prune final : public Rewrite {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = Rewrite::options();
    all.push_back(required({"--sparsity", "S", "The share of weights to set to zero: 0.7 or 70%",
                            into(options_.sparsity, parse_sparsity)}));
    all.push_back({"--per", "matrix|row", "Prune that share of the matrix (the default), or of each row",
                   into(options_.per, parse_scope)});
    return all;
  }

 private:
  /// A model's indices, masks and scales have two dimensions too, and pruning would ruin them.
  bool chosen_by_default(const Matrix& matrix) const override {
    const bool weight_type = element_format(matrix.dtype()).is_float() || matrix.dtype() == DType::s8;
    return weight_type && matrix.rows() != 1 && matrix.columns() != 1;
  }

  void rewrite(const Matrix& matrix, FileWriter& output, Listed& row) const override {
    output.add(row.name, matrix.dtype(), {matrix.rows(), matrix.columns()}, [this, matrix, &row] {
      ConstTensor pruned = prune(matrix, options_);
      row = describe(row.name, Matrix(pruned));
      return pruned;
    });
  }

  PruneOptions options_;
};

}  // namespace

std::unique_ptr<Command> prune_command() { return std::make_unique<Prune>(); }

}  // namespace sievemm::cli
