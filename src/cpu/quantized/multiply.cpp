// The loops around the kernels for quantised weights, outermost first:
//
//     pass     up to 240 tokens, widened to f32 and put in W's order of columns once for all threads
//     panel    64 rows, which is a thread's task
//     slab     64 columns, which expand into L1 for the dense kernel
//     tile     the tokens whose sums fit the registers
//
// One token has nothing to reuse, so there each panel streams through the registers from end to end.
#include "cpu/quantized/multiply.hpp"

#include <omp.h>

#include <algorithm>
#include <array>
#include <bit>

#include "core/parallel.hpp"
#include "cpu/epilogue.hpp"
#include "cpu/kernels/prefetch.hpp"
#include "cpu/schedule.hpp"
#include "cpu/scratch.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::cpu_backend {
namespace {

constexpr std::int64_t kCodePassTokens = 240;
constexpr std::int64_t kSlabSteps = 8;
constexpr std::int64_t kSlabFloats = kSlabSteps * kStepColumns * kPanelRows;
constexpr std::int64_t kWeightsPerThread = 1 << 18;

/// Widens the scales and zero points of a group, for the kernels.
class GroupReader {
 public:
  GroupReader(const CodePanels& w, const InstructionSet& isa)
      : w_(w),
        scale_bytes_(byte_size(w.form.scales.dtype, 1)),
        widen_scales_(w.form.scales.dtype == DType::e8m0 ? widen_e8m0 : isa.kernels(w.form.scales.dtype).widen),
        widen_zero_points_(isa.kernels(DType::s8).widen) {
    if (!w.form.matrix_scales) return;
    const float stored = *w.form.matrix_scales->as<float>();
    matrix_scale_ = w.form.divides ? 1 / stored : stored;
  }

  /// It lasts until the next call.
  CodeRun run_of(std::int64_t panel, std::int64_t group, Range steps) {
    if (const std::int64_t index = w_.index_of(panel, group); index != index_) {
      index_ = index;
      for (std::int64_t line = 0; line < w_.scale_rows * scale_bytes_; line += kCacheLine) {
        prefetch(w_.form.scales.data, index * scale_bytes_ + kMaskLookAhead + line);
      }
      read(widen_scales_, w_.form.scales.as<char>() + index * scale_bytes_, scales_);
      if (w_.form.zero_points) read(widen_zero_points_, w_.form.zero_points->as<char>() + index, zero_points_);
      if (matrix_scale_ != 1)
        std::ranges::transform(scales_, scales_.begin(), [by = matrix_scale_](float one) { return one * by; });
    }
    return {w_.codes_at(panel, steps.first), steps.size(), scales_.data(), zero_points_.data()};
  }

 private:
  using Widen = decltype(MicroKernels::widen);
  using ByRow = std::array<float, kCodeRows>;

  /// The exponent 0 stands for 2^-127, which is a subnormal f32.
  static void widen_e8m0(const void* values, float* out) {
    ByRow widened;
    for (int i = 0; i < kCodeRows; ++i) {
      widened[i] = std::bit_cast<float>(std::max(static_cast<const std::uint8_t*>(values)[i] << 23, 1 << 22));
    }
    std::ranges::copy(widened, out);
  }

  void read(Widen widen, const char* values, ByRow& out) const {
    widen(values, out.data());
    if (w_.scale_rows == 1) out.fill(out[0]);
  }

  alignas(64) ByRow scales_{};
  alignas(64) ByRow zero_points_{};
  const CodePanels& w_;
  std::int64_t scale_bytes_;
  Widen widen_scales_;
  Widen widen_zero_points_;
  std::int64_t index_ = -1;
  float matrix_scale_ = 1;
};

class CodePass {
 public:
  /// `x` has room for the pass's tokens by the padded columns.
  CodePass(const CodePanels& w, const Product& product, const MicroKernels& kernels, Range tokens, float* x)
      : w_(w), product_(product), kernels_(kernels), tokens_(tokens), x_(x) {}

  /// Every thread of a team calls it, with a reader and room of its own: two slabs, and sums [2][tokens][32].
  void run(GroupReader& groups, float* dense, float* sums) const {
#pragma omp for
    for (std::int64_t first = tokens_.first; first < tokens_.end; first += tile_tokens_) {
      load_x(tokens_.piece(first, tile_tokens_));
    }
#pragma omp for schedule(guided)
    for (std::int64_t panel = 0; panel < w_.count(); ++panel) {
      std::fill_n(sums, tokens_.size() * kCodeRows, 0.0F);
      tokens_.size() == 1 ? stream(groups, panel, sums) : multiply_in_slabs(groups, panel, dense, sums);
      for (std::int64_t half = 0; half < 2; ++half) {
        const Range rows = Range{0, w_.rows}.piece(panel * kCodeRows + half * kPanelRows, kPanelRows);
        if (rows.size() > 0) run_epilogue(product_, tokens_, rows, sums + half * tokens_.size() * kPanelRows);
      }
    }
  }

 private:
  /// X lies tile after tile, each [padded columns][its tokens].
  float* x_of(Range tile, std::int64_t step) const {
    return x_ + (tile.first - tokens_.first) * w_.padded_columns() + step * kStepColumns * tile.size();
  }

  void load_x(Range tile) const {
    float* out = x_of(tile, 0);
    std::fill_n(out, w_.padded_columns() * tile.size(), 0.0F);
    if (w_.order.empty()) return load_tile(product_.x, product_.x_dtype, tile, {0, w_.columns}, tile.size(), out);
    for (const std::int64_t column : w_.order) {
      if (column != CodePanels::kPadding)
        load_tile(product_.x, product_.x_dtype, tile, {column, column + 1}, tile.size(), out);
      out += tile.size();
    }
  }

  Range steps_of(std::int64_t group) const { return {w_.first_steps[group], w_.first_steps[group + 1]}; }

  void stream(GroupReader& groups, std::int64_t panel, float* sums) const {
    for (std::int64_t group = 0; group < w_.groups(); ++group) {
      codes_.stream(groups.run_of(panel, group, steps_of(group)), x_of(tokens_, steps_of(group).first), sums);
    }
  }

  void multiply_in_slabs(GroupReader& groups, std::int64_t panel, float* dense, float* sums) const {
    const Range all{0, w_.first_steps.back()};
    for (std::int64_t first = 0, group = 0; first < all.end; first += kSlabSteps) {
      const Range slab = all.piece(first, kSlabSteps);
      for (std::int64_t step = slab.first; step < slab.end;) {
        while (steps_of(group).end <= step) ++group;
        const Range steps{step, std::min(slab.end, steps_of(group).end)};
        codes_.expand(groups.run_of(panel, group, steps), dense + (step - first) * kStepColumns * kPanelRows,
                      kSlabFloats);
        step = steps.end;
      }
      multiply_slab(slab, dense, sums);
    }
  }

  void multiply_slab(Range slab, const float* dense, float* sums) const {
    for (std::int64_t first = tokens_.first; first < tokens_.end; first += tile_tokens_) {
      const Range tile = tokens_.piece(first, tile_tokens_);
      for (std::int64_t half = 0; half < 2; ++half) {
        kernels_.dense[tile.size() - 1](dense + half * kSlabFloats, slab.size() * kStepColumns, x_of(tile, slab.first),
                                        sums + (half * tokens_.size() + first - tokens_.first) * kPanelRows, dense);
      }
    }
  }

  const CodePanels& w_;
  const Product& product_;
  const MicroKernels& kernels_;
  Range tokens_;
  float* x_;
  CodeKernels codes_ = kernels_.for_codes(w_.form.format, w_.form.zero_points.has_value());
  std::int64_t tile_tokens_ = even_piece(tokens_.size(), kernels_.tile_tokens);
};

/// For scales near the ends of f32's range, where a weight could overflow or vanish though its products don't.
void multiply_in_f64(const CodePanels& w, const Product& product) {
  const Matrix matrix = unpack_codes(w);
  const QuantizedParts parts(matrix);
  std::vector<float> x(product.tokens * w.columns);
  load_tile(product.x, product.x_dtype, {0, product.tokens}, {0, w.columns}, product.tokens, x.data());
  std::vector<double> weights(w.columns);
  std::vector<float> sums(product.tokens * kPanelRows);
  for (std::int64_t row = 0; row < w.rows; ++row) {
    parts.read_row(row, weights);
    for (std::int64_t token = 0; token < product.tokens; ++token) {
      double sum = 0;
      for (std::int64_t column = 0; column < w.columns; ++column)
        sum += weights[column] * x[column * product.tokens + token];
      sums[token * kPanelRows + row % kPanelRows] = static_cast<float>(sum);
    }
    if ((row + 1) % kPanelRows == 0 || row + 1 == w.rows)
      run_epilogue(product, {0, product.tokens}, {row - row % kPanelRows, row + 1}, sums.data());
  }
}

}  // namespace

void multiply_codes(const CodePanels& w, const Product& product, const InstructionSet& isa, int max_threads) {
  if (!w.suits_f32) return multiply_in_f64(w, product);
  const MicroKernels kernels = isa.kernels(DType::f32);
  const Range tokens{0, product.tokens};
  const std::int64_t pass_tokens = even_piece(tokens.size(), kCodePassTokens);
  const double work = static_cast<double>(w.rows * w.columns) * static_cast<double>(pass_tokens) / kWeightsPerThread;
  const int threads = static_cast<int>(std::clamp<double>(work, 1, std::min<std::int64_t>(max_threads, w.count())));
  const Scratch<float> x(1, std::max<std::int64_t>(pass_tokens * w.padded_columns(), 1));
  const Scratch<float> dense(threads, 2 * kSlabFloats);
  const Scratch<float> sums(threads, pass_tokens * kCodeRows);
  const GroupReader reader(w, isa);
#pragma omp parallel num_threads(team(threads))
  {
    const int thread = omp_get_thread_num();
    GroupReader own = reader;
    for (std::int64_t first = 0; first < tokens.end; first += pass_tokens) {
      CodePass(w, product, kernels, tokens.piece(first, pass_tokens), x[0]).run(own, dense[thread], sums[thread]);
    }
  }
}

}  // namespace sievemm::cpu_backend
