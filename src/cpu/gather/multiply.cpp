// Each pass transposes a few tokens of X into f32, so that a nonzero finds all of them side by side. Threads then take
// runs of bands. One thread computes a sum, so none depends on the sharing.
#include "cpu/gather/multiply.hpp"

#include <omp.h>

#include <algorithm>

#include "core/parallel.hpp"
#include "cpu/schedule.hpp"
#include "cpu/sums.hpp"

namespace sievemm::cpu_backend {
namespace {

// Work is counted in steps.
constexpr std::int64_t kRowsPerWork = 8;
constexpr std::int64_t kWorkPerThread = 1 << 11;
/// The columns of X that are transposed together, within the L1 cache. No chunk is narrower.
constexpr std::int64_t kSlabColumns = 128;

std::int64_t work_before(const Bands& w, std::int64_t band) {
  return w.starts[band].steps + band * w.band_rows / kRowsPerWork;
}

std::int64_t first_band(const Bands& w, std::int64_t index, std::int64_t shares) {
  const std::int64_t target = ceil_div(work_before(w, w.count()) * index, shares);
  const auto is_before = [&](const Bands::Start& start) { return work_before(w, &start - w.starts.data()) < target; };
  return std::ranges::partition_point(w.starts, is_before) - w.starts.begin();
}

std::int64_t pitch_for(std::int64_t tokens, const MicroKernels& kernels) {
  return tokens == 1 ? 1 : round_up(tokens, kernels.lanes);
}

class Pass {
 public:
  /// `x` has room for each chunk's places.
  Pass(const Bands& w, const Product& product, const MicroKernels& kernels, Range tokens, float* x)
      : w_(w),
        product_(product),
        tokens_(tokens),
        pitch_(pitch_for(tokens.size(), kernels)),
        kernel_(pitch_ == 1 ? kernels.gather_one_token : kernels.gather[pitch_ / kernels.lanes - 1]),
        x_(x) {}

  /// Every thread of a team calls it, each with sums of its own.
  void run(int threads, const Sums& room) const {
#pragma omp for
    for (std::int64_t first = 0; first < w_.columns; first += kSlabColumns) load_slab(first);
    const std::int64_t shares = std::min(w_.count(), threads * kTasksPerThread);
#pragma omp for schedule(dynamic)
    for (std::int64_t share = 0; share < shares; ++share) {
      const Range bands = band_share(w_, share, shares);
      for (std::int64_t band = bands.first; band < bands.end; ++band) multiply_band(band, room);
    }
  }

 private:
  void load_slab(std::int64_t first) const {
    float* slab = x_ + (first + first / w_.chunk_columns + 1) * pitch_;
    if (first % w_.chunk_columns == 0) std::fill_n(slab - pitch_, pitch_, 0.0F);
    load_tile(product_.x, product_.x_dtype, tokens_, Range{0, w_.columns}.piece(first, kSlabColumns), pitch_, slab);
  }

  /// The end of the longest run of groups from `first` that gives no sum too many terms.
  Bands::Start exact_end(Bands::Start first, Bands::Start limit) const {
    if (w_.dtype() != DType::s8) return limit;
    Bands::Start end = first;
    while (end.groups < limit.groups && end.steps + w_.groups[end.groups].steps <= first.steps + kExactTerms) {
      end.steps += w_.groups[end.groups++].steps;
    }
    return end;
  }

  void multiply_band(std::int64_t band, const Sums& room) const {
    const Sums sums = room.part(0, (w_.band_rows + 1) * pitch_);
    sums.clear();
    for (Bands::Start first = w_.starts[band]; first.groups < w_.starts[band + 1].groups;) {
      const Bands::Start end = exact_end(first, w_.starts[band + 1]);
      kernel_(w_.run(first, end.groups), x_, sums.values);
      sums.carry();
      first = end;
    }
    sums.finish_rows(product_, tokens_, w_.rows_of(band), pitch_);
  }

  const Bands& w_;
  const Product& product_;
  Range tokens_;
  std::int64_t pitch_;
  GatherKernel kernel_;
  float* x_;
};

}  // namespace

Range band_share(const Bands& w, std::int64_t index, std::int64_t shares) {
  return {first_band(w, index, shares), first_band(w, index + 1, shares)};
}

void multiply(const Bands& w, const Product& product, const MicroKernels& kernels, int most_threads) {
  const Range tokens = {0, product.tokens};
  const std::int64_t pass_tokens = std::min(tokens.size(), std::int64_t{kernels.gather_vectors} * kernels.lanes);
  const std::int64_t pitch = pitch_for(pass_tokens, kernels);
  const std::int64_t work = work_before(w, w.count()) * ceil_div(pass_tokens, kernels.lanes);
  const auto threads =
      static_cast<int>(std::clamp<std::int64_t>(std::min(work / kWorkPerThread, w.count()), 1, most_threads));
  const Scratch<float> x(1, (w.columns + ceil_div(w.columns, w.chunk_columns)) * pitch);
  const ThreadSums sums(threads, (w.band_rows + 1) * pitch, w.dtype());
#pragma omp parallel num_threads(team(threads))
  for (std::int64_t first = 0; first < tokens.end; first += pass_tokens) {
    Pass(w, product, kernels, tokens.piece(first, pass_tokens), x[0]).run(threads, sums.of(omp_get_thread_num()));
  }
}

}  // namespace sievemm::cpu_backend
