// The loops around the column kernels, outermost first:
//
//     pass    up to 240 tokens, widened to f32 once for all threads
//     task    one thread's run of panels
//     group   4 panels, whose sums stay in the L2 cache
//     slab    128 columns: X's stay in L2, and one panel's expand into L1
//     tile    the tokens whose sums fit the registers
//
// A pass of one tile has nothing to reuse, so there each panel streams through the registers from end to end.
#include <omp.h>

#include <algorithm>
#include <array>

#include "core/parallel.hpp"
#include "cpu/bitmap/multiply.hpp"
#include "cpu/schedule.hpp"
#include "cpu/sums.hpp"

namespace sievemm::cpu_backend {
namespace {

constexpr std::int64_t kPassTokens = 240;
constexpr std::int64_t kGroupPanels = 4;
constexpr std::int64_t kSlabColumns = 128;

static_assert(kExactTerms % kSlabColumns == 0);

class Pass {
 public:
  /// `x` has room for the pass's tokens in f32.
  Pass(const Panels& w, const Product& product, const MicroKernels& kernels, Range tokens, float* x)
      : w_(w), product_(product), kernels_(kernels), tokens_(tokens), x_(x) {}

  /// Every thread of a team calls it, each with sums and a dense slab of its own.
  void run(int threads, const Sums& room, float* dense) const {
#pragma omp for
    for (std::int64_t first = 0; first < w_.columns; first += kSlabColumns)
      load_slab(columns_.piece(first, kSlabColumns));

    // Where the panels are too few to go round, tasks divide the tokens too.
    const std::int64_t wanted = std::clamp<std::int64_t>(w_.count() / kGroupPanels, threads, threads * kTasksPerThread);
    const std::int64_t shares = std::min(w_.count(), threads == 1 ? 1 : wanted);
    const std::int64_t task_tokens = round_up(ceil_div(tokens_.size(), ceil_div(threads, shares)), tile_tokens_);
#pragma omp for collapse(2) schedule(dynamic)
    for (std::int64_t share = 0; share < shares; ++share) {
      for (std::int64_t first = tokens_.first; first < tokens_.end; first += task_tokens) {
        run_task(panel_share(w_, tokens_.size(), share, shares), tokens_.piece(first, task_tokens), room, dense);
      }
    }
  }

 private:
  /// X lies slab after slab, and in a slab tile after tile, which is the order that it is read in.
  float* tile_of_x(Range slab, Range tile) const {
    return x_ + slab.first * tokens_.size() + (tile.first - tokens_.first) * slab.size();
  }

  Range rows_of(std::int64_t panel) const { return Range{0, w_.rows}.piece(panel * kPanelRows, kPanelRows); }

  void load_slab(Range slab) const {
    for (std::int64_t first = tokens_.first; first < tokens_.end; first += tile_tokens_) {
      const Range tile = tokens_.piece(first, tile_tokens_);
      load_tile(product_.x, product_.x_dtype, tile, slab, tile.size(), tile_of_x(slab, tile));
    }
  }

  void run_task(Range panels, Range tokens, const Sums& room, float* dense) const {
    if (tokens_.size() > tile_tokens_) {
      for (std::int64_t first = panels.first; first < panels.end; first += kGroupPanels) {
        multiply_group(panels.piece(first, kGroupPanels), tokens, room, dense);
      }
      return;
    }
    // A pair takes a panel from each half of the run, so that both streams of memory are unbroken.
    const std::int64_t pairs = tokens_.size() == 1 && kernels_.tile_tokens > 1 ? panels.size() / 2 : 0;
    for (std::int64_t i = 0; i < pairs; ++i) stream_pair(panels.first + i, panels.first + pairs + i, room);
    for (std::int64_t panel = panels.first + 2 * pairs; panel < panels.end; ++panel) stream_panel(panel, room);
  }

  /// Calls `add(columns, x)` on all columns, in runs whose sums are exact.
  template <class Add>
  void stream(const Sums& sums, const Add& add) const {
    const std::int64_t most = terms_per_carry(w_.dtype());
    sums.clear();
    for (std::int64_t first = 0; first < w_.columns; first += most) {
      const Range run = columns_.piece(first, most);
      add(run.size(), tile_of_x(run, tokens_));
      sums.carry();
    }
  }

  void stream_panel(std::int64_t panel, const Sums& room) const {
    const Sums sums = room.part(0, tokens_.size() * kPanelRows);
    PanelCursor w = w_.begin(panel);
    const StreamKernel kernel = kernels_.stream[tokens_.size() - 1];
    stream(sums, [&](std::int64_t columns, const float* x) { w = kernel(w, columns, x, sums.values); });
    sums.finish_panel(product_, tokens_, rows_of(panel));
  }

  void stream_pair(std::int64_t first, std::int64_t second, const Sums& room) const {
    const Sums sums = room.part(0, std::int64_t{2} * kPanelRows);
    std::array w = {w_.begin(first), w_.begin(second)};
    stream(sums, [&](std::int64_t columns, const float* x) { w = kernels_.pair(w, columns, x, sums.values); });
    sums.part(0, kPanelRows).finish_panel(product_, tokens_, rows_of(first));
    sums.part(kPanelRows, kPanelRows).finish_panel(product_, tokens_, rows_of(second));
  }

  void multiply_group(Range panels, Range tokens, const Sums& room, float* dense) const {
    const std::int64_t per_panel = tokens.size() * kPanelRows;
    const Sums sums = room.part(0, panels.size() * per_panel);
    sums.clear();
    std::array<PanelCursor, kGroupPanels> cursors;
    for (std::int64_t i = 0; i < panels.size(); ++i) cursors[i] = w_.begin(panels.first + i);
    for (std::int64_t first = 0; first < w_.columns; first += kSlabColumns) {
      const Range slab = columns_.piece(first, kSlabColumns);
      for (std::int64_t i = 0; i < panels.size(); ++i) {
        multiply_slab(cursors[i], slab, tokens, dense, sums.values + i * per_panel, cursors[(i + 1) % panels.size()]);
      }
      if (slab.end == w_.columns || slab.end % kExactTerms == 0) sums.carry();
    }
    for (std::int64_t i = 0; i < panels.size(); ++i) {
      sums.part(i * per_panel, per_panel).finish_panel(product_, tokens, rows_of(panels.first + i));
    }
  }

  /// The first tile expands the panel and moves `w` on; the others meanwhile fetch the values of `upcoming`.
  void multiply_slab(PanelCursor& w, Range slab, Range tokens, float* dense, float* sums,
                     const PanelCursor& upcoming) const {
    Range tile = tokens.piece(tokens.first, tile_tokens_);
    w = kernels_.expand[tile.size() - 1](w, slab.size(), tile_of_x(slab, tile), sums, dense);
    while (tile.end < tokens.end) {
      sums += tile.size() * kPanelRows;
      tile = tokens.piece(tile.end, tile_tokens_);
      kernels_.dense[tile.size() - 1](dense, slab.size(), tile_of_x(slab, tile), sums, upcoming.values);
    }
  }

  const Panels& w_;
  const Product& product_;
  const MicroKernels& kernels_;
  Range tokens_;
  float* x_;
  Range columns_{0, w_.columns};
  std::int64_t tile_tokens_ = even_piece(tokens_.size(), kernels_.tile_tokens);
};

}  // namespace

void multiply_by_columns(const Panels& w, const Product& product, const MicroKernels& kernels, int most_threads) {
  const Range tokens = {0, product.tokens};
  const std::int64_t pass_tokens = std::min(tokens.size(), even_piece(tokens.size(), kPassTokens, kernels.tile_tokens));
  const int threads = useful_threads(w, pass_tokens, most_threads);
  const Scratch<float> x(1, pass_tokens * w.columns);
  const Scratch<float> dense(threads, pass_tokens > kernels.tile_tokens ? kSlabColumns * kPanelRows : 0);
  const ThreadSums sums(threads, kGroupPanels * kPanelRows * pass_tokens, w.dtype());
#pragma omp parallel num_threads(team(threads))
  for (std::int64_t first = 0; first < tokens.end; first += pass_tokens) {
    const int thread = omp_get_thread_num();
    Pass(w, product, kernels, tokens.piece(first, pass_tokens), x[0]).run(threads, sums.of(thread), dense[thread]);
  }
}

}  // namespace sievemm::cpu_backend
