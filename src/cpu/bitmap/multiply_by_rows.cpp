// The loops around the skip kernel, outermost first:
//
//     pass    up to 8 vectors of tokens, widened to f32 once for all threads
//     task    one thread's run of panels
//     group   8 panels, whose sums stay in the L2 cache
//     slab    up to 64 columns: X's stay in L1, where each nonzero reads one of them
#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/parallel.hpp"
#include "cpu/bitmap/multiply.hpp"
#include "cpu/schedule.hpp"
#include "cpu/sums.hpp"

namespace sievemm::cpu_backend {
namespace {

constexpr std::int64_t kGroupPanels = 8;

std::int64_t slab_columns(std::int64_t pitch) {
  static const std::int64_t l1_bytes = std::max<std::int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), 32 << 10);
  const std::size_t needed = kMaxSkipColumns * pitch * sizeof(float) + sizeof(OpenPanel);
  return static_cast<std::int64_t>(needed) < l1_bytes ? kMaxSkipColumns : kMaxSkipColumns / 2;
}

class Pass {
 public:
  /// `x` has room for the pass's tokens in whole vectors of f32.
  Pass(const Panels& w, const Product& product, const MicroKernels& kernels, Range tokens, float* x)
      : w_(w), product_(product), kernels_(kernels), tokens_(tokens), x_(x) {}

  /// Every thread of a team calls it, each with sums of its own.
  void run(int threads, const Sums& room) const {
#pragma omp for
    for (std::int64_t first = 0; first < w_.columns; first += slab_columns_) {
      load_tile(product_.x, product_.x_dtype, tokens_, columns_.piece(first, slab_columns_), pitch_,
                x_ + first * pitch_);
    }
    const std::int64_t shares = std::clamp<std::int64_t>(w_.count() / kGroupPanels, threads, threads * kTasksPerThread);
#pragma omp for schedule(dynamic)
    for (std::int64_t share = 0; share < shares; ++share) {
      const Range panels = panel_share(w_, 1, share, shares);
      const std::int64_t group = even_piece(panels.size(), kGroupPanels);
      for (std::int64_t first = panels.first; first < panels.end; first += group) {
        multiply_group(panels.piece(first, group), room);
      }
    }
  }

 private:
  void multiply_group(Range panels, const Sums& room) const {
    const Sums sums = room.part(0, panels.size() * kPanelRows * pitch_);
    sums.clear();
    std::array<PanelCursor, kGroupPanels> cursors;
    for (std::int64_t i = 0; i < panels.size(); ++i) cursors[i] = w_.begin(panels.first + i);
    const SkipKernel skip = kernels_.skip[pitch_ / kernels_.lanes - 1];
    OpenPanel open;
    for (std::int64_t first = 0; first < w_.columns; first += slab_columns_) {
      const Range slab = columns_.piece(first, slab_columns_);
      for (std::int64_t i = 0; i < panels.size(); ++i) {
        cursors[i] = kernels_.open(cursors[i], slab.size(), open);
        skip(open, x_ + first * pitch_, sums.values + i * kPanelRows * pitch_, cursors[i]);
      }
      if (slab.end == w_.columns || slab.end % kExactTerms == 0) sums.carry();
    }
    sums.finish_rows(product_, tokens_, Range{0, w_.rows}.piece(panels.first * kPanelRows, panels.size() * kPanelRows),
                     pitch_);
  }

  const Panels& w_;
  const Product& product_;
  const MicroKernels& kernels_;
  Range tokens_;
  float* x_;
  Range columns_{0, w_.columns};
  std::int64_t pitch_ = round_up(tokens_.size(), kernels_.lanes);
  std::int64_t slab_columns_ = slab_columns(pitch_);
};

}  // namespace

void multiply_by_rows(const Panels& w, const Product& product, const MicroKernels& kernels, int most_threads) {
  const Range tokens = {0, product.tokens};
  const std::int64_t pass_tokens =
      even_piece(tokens.size(), std::int64_t{kMaxSkipVectors} * kernels.lanes, kernels.lanes);
  const int threads = useful_threads(w, pass_tokens, most_threads);
  const Scratch<float> x(1, pass_tokens * w.columns);
  const ThreadSums sums(threads, kGroupPanels * kPanelRows * pass_tokens, w.dtype());
#pragma omp parallel num_threads(team(threads))
  for (std::int64_t first = 0; first < tokens.end; first += pass_tokens) {
    Pass(w, product, kernels, tokens.piece(first, pass_tokens), x[0]).run(threads, sums.of(omp_get_thread_num()));
  }
}

}  // namespace sievemm::cpu_backend
