#include "sievemm/quantize.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "sievemm/forms.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm {
namespace {

/// The least and the greatest of some weights, and 0.
struct Span {
  float low = 0;
  float high = 0;

  void add(Span other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
};

Group group_for(const QuantizeOptions& options) {
  const FormatDescription& format = description_of(options.format);
  if (options.zero_points && !format.is_integer()) refuse("{} has no zero points. Choose int4 or int8.", format.name);
  std::vector allowed{format.usual_group};
  if (format.is_integer()) {
    allowed = {Group::of(32), Group::of(64), Group::of(128), Group::row(), Group::matrix()};
  } else if (!format.scale_dtype) {
    allowed = {Group::row(), Group::matrix(), Group::block()};
  }
  const Group group = options.group.value_or(format.usual_group);
  if (std::ranges::count(allowed, group) > 0) return group;
  std::string names;
  for (const Group one : allowed) names.append(names.empty() ? "" : ", ").append(name(one));
  refuse("{} has no group {}. Choose among {}.", format.name, name(group), names);
}

/// A format's codes as numbers.
class Codes {
 public:
  explicit Codes(const FormatDescription& format) : format_(format) {
    if (format.is_integer()) {
      lowest_ = -(1 << (format.bits - 1));
      highest_ = -lowest_ - 1;
      return;
    }
    const bool is_e2m1 = format.float_codes == DType::e2m1;
    highest_ = is_e2m1 ? 6 : 448;
    lowest_ = -highest_;
    last_gap_ = is_e2m1 ? 2 : 32;
  }

  /// The scale with which the span just fills the codes.
  double scale_for(Span span, bool with_zero_point) const {
    if (with_zero_point) return (double{span.high} - span.low) / (highest_ - lowest_);
    return std::max(span.high / highest_, span.low / lowest_);
  }

  /// A smaller share of that scale would clip a weight by more than rounding moves one.
  double least_share(bool with_zero_point) const { return with_zero_point ? 1 : -lowest_ / (last_gap_ / 2 - lowest_); }

  int zero_point_for(Span span, double scale) const {
    return static_cast<int>(std::clamp(std::nearbyint(lowest_ - span.low / scale), lowest_, highest_));
  }

  std::uint64_t nearest(double value, int zero_point) const {
    if (format_.is_integer()) {
      const auto code = static_cast<int>(std::clamp(std::nearbyint(value) + zero_point, lowest_, highest_));
      return static_cast<std::uint8_t>(format_.bits == 4 ? code + kInt4Offset : code);
    }
    const std::uint64_t bits = encode(*format_.float_codes, std::clamp(value, lowest_, highest_)).value();
    return is_zero(*format_.float_codes, bits) ? 0 : bits;
  }

 private:
  const FormatDescription& format_;
  double lowest_;
  double highest_;
  double last_gap_ = 1;
};

/// The nearest to `wanted` that is at least `least` and above 0. For e8m0, the smallest such.
std::uint64_t encode_scale(DType dtype, double wanted, double least) {
  if (dtype == DType::e8m0)
    return std::clamp(static_cast<int>(std::ceil(std::log2(least))) + kE8m0Bias, 0, 2 * kE8m0Bias);
  std::uint64_t bits = encode(dtype, wanted).value();
  while (bits == 0 || decode(dtype, bits) < least) ++bits;
  return bits;
}

class Quantizer {
 public:
  Quantizer(const Matrix& matrix, const QuantizeOptions& options)
      : format_(description_of(options.format)),
        codes_(format_),
        rows_(matrix.rows()),
        columns_(matrix.columns()),
        weights_(to_dense(with_dtype(matrix, DType::f32))),
        form_{
            .format = options.format, .group = group_for(options), .dtype = matrix.dtype(), .values = {}, .scales = {}},
        across_(group_count(columns_, form_.group.columns)),
        group_columns_(form_.group.columns == Group::kAll ? columns_ : form_.group.columns) {
    choose_scales(spans(), options.zero_points);
  }

  Matrix result() {
    const Tensor codes = zeros(format_.stored_dtype(), {rows_, ceil_div(columns_, 8 / format_.bits)});
    form_.values = codes;
    Matrix matrix(rows_, columns_, form_);
    const QuantizedParts parts(matrix);
    for_each_run([&](std::int64_t row, std::int64_t group, std::int64_t first, std::int64_t end) {
      const double scale = parts.scale(row, group);
      const int zero_point = parts.zero_point(row, group);
      for (std::int64_t column = first; column < end; ++column) {
        const std::uint64_t code = codes_.nearest(weight_at(row, column) / scale, zero_point);
        store_bits(codes.as<char>() + row * codes.shape[1], format_.bits, column, code);
      }
    });
    return matrix;
  }

 private:
  float weight_at(std::int64_t row, std::int64_t column) const { return weights_.as<float>()[row * columns_ + column]; }

  /// Calls visit(row, group, first column, end) for each row's part of each group, with the rows on several threads.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    constexpr std::int64_t kMinForThreads = 1 << 16;
    FirstFailure failure;
#pragma omp parallel for num_threads(team_if(weights_.size() > kMinForThreads))
    for (std::int64_t row = 0; row < rows_; ++row) {
      failure.attempt([&] {
        for (std::int64_t group = 0; group < across_; ++group) {
          visit(row, group, group * group_columns_, std::min((group + 1) * group_columns_, columns_));
        }
      });
    }
    failure.rethrow();
  }

  /// Of each group.
  std::vector<Span> spans() const {
    std::vector<Span> of_runs(rows_ * across_);
    for_each_run([&](std::int64_t row, std::int64_t group, std::int64_t first, std::int64_t end) {
      for (std::int64_t column = first; column < end; ++column) {
        const float weight = weight_at(row, column);
        if (!std::isfinite(weight)) {
          refuse("The weight at {}, {} is {}, and only numbers can be quantised. Replace it.", row, column, weight);
        }
        of_runs[row * across_ + group].add({weight, weight});
      }
    });
    const std::int64_t group_rows = form_.group.rows;
    std::vector<Span> of_groups(group_count(rows_, group_rows) * across_);
    for (std::int64_t run = 0; run < std::ssize(of_runs); ++run) {
      const std::int64_t down = group_rows == Group::kAll ? 0 : run / across_ / group_rows;
      of_groups[down * across_ + run % across_].add(of_runs[run]);
    }
    return of_groups;
  }

  /// With it, the widest group gets the largest e4m3 as its scale.
  double choose_matrix_scale(const std::vector<Span>& groups) {
    constexpr double kLargestE4m3 = 448;
    Span all;
    for (const Span span : groups) all.add(span);
    const double wanted = all.low < all.high ? codes_.scale_for(all, false) / kLargestE4m3 : 1;
    const Tensor scale = zeros(DType::f32, {1});
    store_bits(scale.data, 32, 0, encode_scale(DType::f32, wanted, wanted));
    form_.matrix_scales = scale;
    return *scale.as<float>();
  }

  void choose_scales(const std::vector<Span>& groups, bool with_zero_points) {
    const double of_matrix = format_.has_matrix_scale ? choose_matrix_scale(groups) : 1;
    const DType dtype = format_.scale_dtype.value_or(form_.dtype);
    const Shape shape{group_count(rows_, form_.group.rows), across_};
    const Tensor scales = zeros(dtype, shape);
    const Tensor zero_points = zeros(DType::s8, with_zero_points ? shape : Shape{0});
    for (std::int64_t i = 0; i < std::ssize(groups); ++i) {
      const Span span = groups[i];
      const double wanted = span.low < span.high ? codes_.scale_for(span, with_zero_points) / of_matrix : 1;
      const std::uint64_t bits = encode_scale(dtype, wanted, wanted * codes_.least_share(with_zero_points));
      store_bits(scales.data, bit_width(dtype), i, bits);
      if (with_zero_points) zero_points.as<std::int8_t>()[i] = codes_.zero_point_for(span, decode_scale(dtype, bits));
    }
    form_.scales = scales;
    if (with_zero_points) form_.zero_points = zero_points;
  }

  const FormatDescription& format_;
  Codes codes_;
  std::int64_t rows_;
  std::int64_t columns_;
  ConstTensor weights_;
  QuantizedForm form_;
  std::int64_t across_;
  std::int64_t group_columns_;
};

}  // namespace

Matrix quantize(const Matrix& matrix, const QuantizeOptions& options) {
  require_elements(matrix);
  if (matrix.device().is_cuda())
    refuse("The matrix is on {}, and only the host quantises. Use copy_to() first.", name(matrix.device()));
  if (const DType dtype = matrix.dtype(); dtype != DType::f16 && dtype != DType::bf16 && dtype != DType::f32) {
    refuse("Cannot quantise {} weights. Convert them to f16, bf16 or f32, with any scale that they have.", name(dtype));
  }
  return Quantizer(matrix, options).result();
}

}  // namespace sievemm
