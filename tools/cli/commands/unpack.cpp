#include "cli/tensors/rewrite.hpp"

namespace sievemm::cli {
namespace {

class Unpack final : public Rewrite {
  Taken taken() const override { return Taken::everything; }

  void rewrite(const Chosen& chosen, TensorWriter& output, Listed& row) const override {
    row = chosen.source.listed(chosen.name, chosen.tensor);
    row.form = FormKind::dense;
    output.add(row.name, row.dtype, row.shape, [again = chosen.again] { return io::dense(again()); });
  }
};

}  // namespace

std::unique_ptr<Command> unpack_command() { return std::make_unique<Unpack>(); }

}  // namespace sievemm::cli
