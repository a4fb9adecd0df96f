#include "rewrite.hpp"

namespace sievemm::cli {
namespace {

class Unpack final : public Rewrite {
  /// It also moves a tensor of any rank from one format to another.
  bool needs_a_matrix() const override { return false; }

  void rewrite(const Matrix& matrix, FileWriter& output, Listed& row) const override {
    row = describe(row.name, matrix);
    row.form = FormKind::dense;
    output.add(row.name, row.dtype, row.shape, [matrix] { return to_dense(matrix); });
  }
};

}  // namespace

std::unique_ptr<Command> unpack_command() { return std::make_unique<Unpack>(); }

}  // namespace sievemm::cli
