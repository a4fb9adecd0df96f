#include "rewrite.hpp"

namespace sievemm::cli {
namespace {

class Pack final : public Rewrite {
  void rewrite(const Matrix& matrix, FileWriter& output, Listed& row) const override {
    row = describe(row.name, matrix);
    row.form = output.add_packed(row.name, matrix);
  }
};

}  // namespace

std::unique_ptr<Command> pack_command() { return std::make_unique<Pack>(); }

}  // namespace sievemm::cli
