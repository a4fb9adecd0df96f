// Says how far a result errs, where, and why. See docs/reference/verify.md.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sievemm/verify.hpp"

namespace sievemm {

/// How CUTLASS's profiler compares two numbers, with its defaults.
struct CutlassRule {
  double epsilon = 0.05;
  double nonzero_floor = 1.0 / 256;

  bool passes(double a, double b) const;
};

/// How two results differ. NaN equals NaN here. The sizes leave out pairs that hold a NaN or Inf.
struct Difference {
  std::int64_t elements = 0;
  std::int64_t differing = 0;
  std::int64_t cutlass_failures = 0;
  double total = 0;  ///< the sum of |a - b|: Flash-LLM's TotalError
  double largest = 0;
  double largest_steps = 0;  ///< `largest`, in steps between neighbouring numbers of the result's type at that size

  double mean() const { return elements > 0 ? total / static_cast<double>(elements) : 0; }
};

/// Two results of one shape, on any devices. Steps are those of the coarser type.
Difference compare(const TensorView& a, const TensorView& b, const CutlassRule& rule = {}, Stream stream = nullptr);

/// The sizes leave out elements where Y or the reference is NaN or Inf.
struct Measures {
  double max_error_steps = 0;  ///< Verification::max_error, in steps of Y's type at the reference
  double share_of_bound = 0;   ///< the largest error over its bound; Inf where an exact result was due and missed
  double share_of_usual = 0;   ///< the same for the bound past which an element is suspect
  Difference from_rounded;     ///< from the reference rounded to Y's type, which is the best result possible
};

enum class Cause : std::uint8_t {
  // Honest shortcuts.
  tf32,
  fast_accumulation,
  f16_accumulation,
  rounded_partials,
  round_before_bias,
  sums_through_f32,
  // Mistakes.
  transposed_w,
  transposed_x,
  transposed_y,
  swapped_rows,
  swapped_tokens,
  swapped_columns,
  bias_axis,
  scale_axis,
  missing_scale,
  missing_term,
  doubled_scale,
  doubled_term,
  misplaced_term,
  wrong_activation,
  constant_scale,
  constant_offset,
  missing_k,
  repeated_k,
  stale_accumulator,
  truncation,
  rounding_mode,
  unwritten,
  nibble_order,
  wrong_group,
  wrong_zero_point,
  // Only where the errors are.
  edge,
  tile,
  unknown,
};

/// The spelling of JSON reports.
std::string_view name(Cause cause);

/// From `begin` up to `end`, which is not part of it.
struct Range {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  friend bool operator==(Range, Range) = default;
};

/// A box in Y. Tokens count through all of one matrix's leading dimensions.
struct Region {
  Range batch;
  Range tokens;
  Range rows;  ///< of W, which are Y's last dimension
};

struct Diagnosis {
  Cause cause = Cause::unknown;
  std::string explanation;
  Region region = {};  ///< the smallest that holds every element that shows the cause
  /// For a shortcut: the options under which the result is ok, and the same as arguments of `sievemm verify`.
  std::optional<VerifyOptions> accepted_by = {};
  std::string option = {};
  std::optional<double> factor = {};  ///< for constant_scale
  std::optional<Range> columns = {};  ///< for missing_k and repeated_k

  bool is_shortcut() const { return accepted_by.has_value(); }
};

struct Examination {
  Verification verification;
  std::optional<Diagnosis> diagnosis = {};  ///< empty if the result is ok
};

/// Y, with the tokens of a whole batch one below the other, cut into cells whose sides are powers of two.
struct ErrorMap {
  struct Cell {
    Verdict verdict = Verdict::ok;  ///< the worst in the cell
    bool has_stray = false;         ///< a NaN or Inf that nothing explains
    double share_of_usual = 0;      ///< the largest
  };

  std::int64_t tokens = 0;
  std::int64_t rows = 0;
  std::int64_t cell_tokens = 1;
  std::int64_t cell_rows = 1;
  std::vector<std::vector<Cell>> cells = {};  ///< [token / cell_tokens][row / cell_rows]
};

/// Gives the verdict of `verify`, and more. It borrows W and X, and keeps its sums on the host, wherever they were
/// computed, so it is the slower way to get only a verdict. Y is read after the work queued on the options' stream.
class Examiner {
 public:
  Examiner(const Matrix& w, const TensorView& x, const RunOptions& run = {}, const VerifyOptions& options = {});
  Examiner(std::span<const Matrix> w, const TensorView& x, const RunOptions& run = {},
           const VerifyOptions& options = {});

  Verification judge(const TensorView& y) const;
  Measures measure(const TensorView& y, const CutlassRule& rule = {}) const;
  /// The mistake or shortcut that fits a suspect or wrong result. Empty for one that is ok.
  std::optional<Diagnosis> diagnose(const TensorView& y) const;
  /// The verdict and the diagnosis, for the work of one.
  Examination examine(const TensorView& y) const;
  /// With at most `most_cells` along each side.
  ErrorMap map(const TensorView& y, int most_cells = 128) const;

  /// Where the sums were computed.
  Device device() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace sievemm
