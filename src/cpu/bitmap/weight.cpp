#include "cpu/bitmap/weight.hpp"

#include <omp.h>

#include <utility>

#include "core/archive.hpp"
#include "core/fail.hpp"
#include "cpu/bitmap/multiply.hpp"
#include "cpu/bitmap/panels.hpp"
#include "cpu/kernels/micro_kernel.hpp"
#include "cpu/schedule.hpp"

namespace sievemm::cpu_backend {
namespace {

class BitmapKernel final : public PlannedKernel {
 public:
  BitmapKernel(const Panels& w, const PlanOptions& options)
      : w_(w),
        isa_(chosen_instruction_set()),
        kernels_(isa_.kernels(w.dtype())),
        tokens_(options.tokens),
        threads_(options.threads) {}

  void run(const Product& product, Workspace /*workspace*/, Stream /*stream*/) const override {
    const bool skips = fastest_method(w_, product.tokens, kernels_) == Method::skip;
    (skips ? multiply_by_rows : multiply_by_columns)(w_, product, kernels_,
                                                     threads_ > 0 ? threads_ : omp_get_max_threads());
  }

  std::size_t workspace_bytes() const override { return 0; }

  std::string name() const override {
    return fmt::format("bitmap {} {}", isa_.name, cpu_backend::name(fastest_method(w_, tokens_, kernels_)));
  }

 private:
  const Panels& w_;
  InstructionSet isa_;
  MicroKernels kernels_;
  std::int64_t tokens_;
  int threads_;
};

Panels through(Archive& archive, Panels w) {
  archive(w.rows, w.columns, w.masks, w.values, w.starts);
  return w;
}

class BitmapWeight final : public PackedWeight {
 public:
  explicit BitmapWeight(Panels panels) : panels_(std::move(panels)) {}

  std::int64_t nonzeros() const override { return panels_.starts.back(); }

  std::int64_t bytes() const override {
    return panel_bytes(panels_.dtype(), panels_.rows, panels_.columns, nonzeros());
  }

  std::unique_ptr<PackedWeight> clone() const override {
    Panels copy = panels_;
    copy.masks = convert(panels_.masks, panels_.masks.dtype);
    copy.values = convert(panels_.values, panels_.values.dtype);
    return std::make_unique<BitmapWeight>(std::move(copy));
  }

  void save(Archive& archive) const override { through(archive, panels_); }

  void expand(void* dense, Stream /*stream*/) const override { expand_panels(panels_, dense); }

  std::unique_ptr<PlannedKernel> plan(const PlanOptions& options) const override {
    return std::make_unique<BitmapKernel>(panels_, options);
  }

 private:
  Panels panels_;
};

}  // namespace

std::unique_ptr<PackedWeight> pack_bitmap(const Matrix& matrix) {
  return std::make_unique<BitmapWeight>(pack_panels(matrix));
}

std::unique_ptr<PackedWeight> pack_two_of_four(const Matrix& matrix, Pattern pattern) {
  std::optional<Panels> panels = pack_panels(matrix, pattern);
  return panels ? std::make_unique<BitmapWeight>(std::move(*panels)) : nullptr;
}

std::unique_ptr<PackedWeight> restore_bitmap(Archive& archive) {
  return std::make_unique<BitmapWeight>(through(archive, Panels{}));
}

}  // namespace sievemm::cpu_backend
