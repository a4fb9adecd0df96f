#include "cpu/gather/weight.hpp"

#include <omp.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/archive.hpp"
#include "core/fail.hpp"
#include "cpu/gather/multiply.hpp"

namespace sievemm::cpu_backend {
namespace {

// docs/internals/cpu.md has the measurements.
/// Below this, gather gains more with a batch of tokens than it may lose with one.
constexpr double kMaxDensity = 0.18;
/// With these tokens, the bitmap multiplies its zeros too and gather fills its vectors.
constexpr std::int64_t kMinBestTokens = 16;
constexpr std::int64_t kMaxBestTokens = 64;
constexpr double kMaxDensityAtBest = 0.35;

class GatherPlan final : public PlannedKernel {
 public:
  GatherPlan(const Bands& w, int threads)
      : w_(w), isa_(chosen_instruction_set()), kernels_(isa_.kernels(w.dtype())), threads_(threads) {}

  std::string name() const override { return fmt::format("gather {}", isa_.name); }
  std::size_t workspace_bytes() const override { return 0; }

  void run(const Product& product, Workspace /*workspace*/, Stream /*stream*/) const override {
    multiply(w_, product, kernels_, threads_ > 0 ? threads_ : omp_get_max_threads());
  }

 private:
  const Bands& w_;
  InstructionSet isa_;
  MicroKernels kernels_;
  int threads_;
};

Bands through(Archive& archive, Bands w) {
  archive(w.rows, w.columns, w.nonzeros, w.band_rows, w.chunk_columns, w.starts, w.groups, w.places, w.values);
  return w;
}

class GatherWeight final : public PackedWeight {
 public:
  explicit GatherWeight(Bands w) : w_(std::move(w)) {}

  std::int64_t nonzeros() const override { return w_.nonzeros; }
  std::int64_t bytes() const override { return w_.bytes(); }

  std::unique_ptr<PackedWeight> clone() const override {
    Bands copy = w_;
    copy.places = convert(w_.places, w_.places.dtype);
    copy.values = convert(w_.values, w_.values.dtype);
    return std::make_unique<GatherWeight>(std::move(copy));
  }

  void save(Archive& archive) const override { through(archive, w_); }

  void expand(void* dense, Stream /*stream*/) const override { expand_bands(w_, dense); }

  std::unique_ptr<PlannedKernel> plan(const PlanOptions& options) const override {
    return std::make_unique<GatherPlan>(w_, options.threads);
  }

 private:
  Bands w_;
};

}  // namespace

std::unique_ptr<PackedWeight> pack_gather(const Matrix& matrix) {
  return std::make_unique<GatherWeight>(pack_bands(matrix));
}

bool prefers_gather(std::int64_t rows, std::int64_t columns, double density, std::span<const std::int64_t> tokens) {
  const bool at_best =
      !tokens.empty() && std::ranges::min(tokens) >= kMinBestTokens && std::ranges::max(tokens) <= kMaxBestTokens;
  return rows > 0 && columns > 0 && columns - 1 <= std::numeric_limits<std::uint32_t>::max() &&
         density < (at_best ? kMaxDensityAtBest : kMaxDensity);
}

std::unique_ptr<PackedWeight> restore_gather(Archive& archive) {
  return std::make_unique<GatherWeight>(through(archive, Bands{}));
}

}  // namespace sievemm::cpu_backend
