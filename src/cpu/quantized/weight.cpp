#include "cpu/quantized/weight.hpp"

#include <omp.h>

#include <algorithm>
#include <utility>

#include "core/archive.hpp"
#include "core/fail.hpp"
#include "cpu/quantized/multiply.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm::cpu_backend {
namespace {

class QuantizedKernel final : public PlannedKernel {
 public:
  QuantizedKernel(const CodePanels& w, const PlanOptions& options)
      : w_(w), isa_(chosen_instruction_set()), tokens_(options.tokens), threads_(options.threads) {}

  void run(const Product& product, Workspace /*workspace*/, Stream /*stream*/) const override {
    multiply_codes(w_, product, isa_, threads_ > 0 ? threads_ : omp_get_max_threads());
  }

  std::size_t workspace_bytes() const override { return 0; }

  std::string name() const override {
    const std::string_view format = sievemm::name(w_.form.format);
    if (!w_.suits_f32) return fmt::format("{} in f64", format);
    return fmt::format("{} {} {}", format, isa_.name, tokens_ > 1 ? "panel" : "stream");
  }

 private:
  const CodePanels& w_;
  InstructionSet isa_;
  std::int64_t tokens_;
  int threads_;
};

CodePanels through(Archive& archive, CodePanels w) {
  QuantizedForm& form = w.form;
  archive(form.format, form.group, form.dtype, form.values, form.scales, form.zero_points, form.group_index,
          form.matrix_scales, form.divides);
  archive(w.rows, w.columns, w.nonzeros, w.scale_rows, w.first_steps, w.order, w.suits_f32);
  return w;
}

class QuantizedWeight final : public PackedWeight {
 public:
  explicit QuantizedWeight(CodePanels panels) : panels_(std::move(panels)) {}

  std::int64_t nonzeros() const override { return panels_.nonzeros; }
  std::int64_t bytes() const override { return panels_.bytes(); }
  std::unique_ptr<PackedWeight> clone() const override {
    return std::make_unique<QuantizedWeight>(clone_codes(panels_));
  }
  std::optional<Matrix> quantized() const override { return unpack_codes(panels_); }

  void save(Archive& archive) const override { through(archive, panels_); }

  void expand(void* dense, Stream /*stream*/) const override {
    const Tensor real = dequantize(unpack_codes(panels_), panels_.form.dtype);
    std::copy_n(real.as<char>(), byte_size(real.dtype, real.size()), static_cast<char*>(dense));
  }

  std::unique_ptr<PlannedKernel> plan(const PlanOptions& options) const override {
    return std::make_unique<QuantizedKernel>(panels_, options);
  }

 private:
  CodePanels panels_;
};

}  // namespace

std::unique_ptr<PackedWeight> pack_quantized(const Matrix& matrix) {
  return std::make_unique<QuantizedWeight>(pack_codes(matrix));
}

std::unique_ptr<PackedWeight> restore_quantized(Archive& archive) {
  return std::make_unique<QuantizedWeight>(through(archive, CodePanels{}));
}

}  // namespace sievemm::cpu_backend
