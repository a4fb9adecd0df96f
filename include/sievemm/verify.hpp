// Judges anyone's result of the operation in epilogue.hpp against the same operation in f64. See
// docs/internals/accuracy.md.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sievemm/matmul.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm {

enum class Verdict : std::uint8_t {
  ok,
  suspect,  ///< rounding could leave these errors, but it rarely comes near
  wrong,    ///< no order of summing gives this result, or its errors fit a mistake
};

/// The spelling of JSON reports.
std::string_view name(Verdict verdict);

struct JudgedElement {
  Shape index;  ///< into Y, from 0
  double value = 0;
  double reference = 0;  ///< the f64 result, saturated where Y's type saturates, but not rounded
  double bound = 0;      ///< how far from the reference rounding can take this element
};

struct Verification {
  Verdict verdict = Verdict::ok;
  bool exact = false;    ///< the operands allowed the exact test for every element
  double max_error = 0;  ///< the largest |value - reference| where both are finite
  /// A stray NaN or Inf before all; else, of those with the worst verdict, the one that is furthest off for its bound.
  /// Empty only if Y is.
  std::optional<JudgedElement> worst = {};
  std::int64_t elements = 0;
  /// These count elements by their own bounds. What they share can make the verdict worse than that of any one.
  std::int64_t suspect_elements = 0;
  std::int64_t wrong_elements = 0;
  std::string explanation;  ///< why the error is or is not rounding

  bool ok() const { return verdict == Verdict::ok; }
};

/// Honest shortcuts that other libraries take, beside those of Precision. Each widens the bounds.
struct Shortcuts {
  bool f16_accumulation = false;   ///< the running sum is an f16
  int rounded_partials = 0;        ///< k is split into up to this many parts, whose sums are kept in Y's type
  bool round_before_bias = false;  ///< Y's type holds the product before the bias, and their sum before the activation
  bool sums_through_f32 = false;   ///< an s32 sum is rounded to f32 on its way to an s32 Y
  bool rounded_weights = false;    ///< W is scaled in X's type. A quantised W is always allowed that
};

struct VerifyOptions {
  Precision precision = Precision::standard;  ///< the shortcut that the product was allowed
  /// Where the reference is computed and kept. By default a GPU: an operand's, or else the first. The CPU serves where
  /// there is none, and for a CSR matrix that is almost all zeros.
  std::optional<Device> device = {};
  int threads = 0;          ///< on the CPU; 0 follows OpenMP
  Stream stream = nullptr;  ///< operands on a GPU are read after the work queued here
  Shortcuts shortcuts = {};
  /// For `verify` and an Examiner: the type that Y was rounded to, if it is stored in another. By default
  /// judged_type().
  std::optional<DType> out_dtype = {};
};

/// The type that a result stored as `y` is judged in: its own if a product writes that, and else f32. Only s8 operands
/// give integers, s8 or s32. With others, rounding to an integer would excuse an error of a half.
DType judged_type(DType y, DType operands);

/// The f64 result of one product, with its error bounds. It holds no reference to the operands, is immutable, and
/// judges any number of results, each in its own output type. Every tensor may be on any device, with any strides.
class Reference {
 public:
  /// `run` holds the terms that the product runs with. Returns when the reference is complete, so the product may then
  /// overwrite C.
  Reference(const Matrix& w, const TensorView& x, const RunOptions& run = {}, const VerifyOptions& options = {});
  /// A batch of matrices of one shape and type. X's first dimension is the batch.
  Reference(std::span<const Matrix> w, const TensorView& x, const RunOptions& run = {},
            const VerifyOptions& options = {});

  /// Judges every element of `y`, and what their errors share, after the work queued on `stream`. This is the first
  /// half of `verify`, whose search for a mistake needs the operands.
  Verification judge(const TensorView& y, Stream stream = nullptr) const;

  Device device() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Judges one result as a Reference does. If that leaves a doubt, it looks for a mistake that fits the errors, which
/// makes the result wrong. Refuses a C that the product has overwritten with Y.
Verification verify(const Matrix& w, const TensorView& x, const TensorView& y, const RunOptions& run = {},
                    const VerifyOptions& options = {});
Verification verify(std::span<const Matrix> w, const TensorView& x, const TensorView& y, const RunOptions& run = {},
                    const VerifyOptions& options = {});
/// The same for grouped_matmul(). The verdict is the worst of any matrix, and the explanation is that matrix's.
Verification verify_grouped(std::span<const Matrix> w, const TensorView& x, const TensorView& ends, const TensorView& y,
                            const RunOptions& run = {}, const VerifyOptions& options = {});

}  // namespace sievemm
