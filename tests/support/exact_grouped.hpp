// The exact test for a grouped product. The right answer is a plain product on the CPU for each matrix.
#pragma once

#include <numeric>
#include <vector>

#include "sievemm/sievemm.hpp"
#include "support/fills.hpp"
#include "support/guarded.hpp"

namespace sievemm::testing {

struct GroupedCase {
  std::vector<Matrix> w;  ///< of small integers
  std::vector<std::int32_t> counts;
  DType y_dtype = DType::f32;
  bool has_terms = false;  ///< a bias, a w_scale and a beta for each matrix, a C and an x_scale
  bool gated = false;
  std::int64_t spare_tokens = 3;  ///< behind the last end
  Placement x = {};
  Placement y = {.offset = 64, .padding = 8};
};

class ExactGrouped {
 public:
  ExactGrouped(GroupedCase test, Device device)
      : test_(std::move(test)),
        device_(device),
        tokens_(std::accumulate(test_.counts.begin(), test_.counts.end(), test_.spare_tokens)),
        columns_(test_.w[0].rows() / (test_.gated ? 2 : 1)),
        right_(zeros(DType::f32, {tokens_, columns_})) {
    const Matrix& first = test_.w[0];
    const std::int64_t matrices = std::ssize(test_.w);
    const Fill x_values = random_integers(0.5, 2, 2);
    const Tensor x = tensor_of(DType::f32, tokens_, first.columns(), x_values);
    const Tensor by_row = tensor_of(DType::f32, matrices, first.rows(), random_integers(1, 3, 2));
    const Tensor c = tensor_of(DType::f32, tokens_, first.rows(), random_integers(1, 4));
    const Tensor by_token = tensor_of(DType::f32, tokens_, 1, random_integers(1, 5, 1));
    std::int64_t token = 0;
    for (std::int64_t matrix = 0; matrix < matrices; token += test_.counts[matrix++]) {
      const std::int64_t count = test_.counts[matrix];
      if (count == 0) continue;
      const auto own = [&](const Tensor& all, Shape shape) {
        return MutableTensorView(all.as<float>() + token * all.shape[1], DType::f32, std::move(shape));
      };
      const TensorView row(by_row.as<float>() + matrix * first.rows(), DType::f32, {first.rows()});
      matmul(Weight(with_dtype(test_.w[matrix], DType::f32)), own(x, {count, first.columns()}),
             own(right_, {count, columns_}), options_of(row, own(c, {count, first.rows()}), own(by_token, {count})));
    }
    x_ = guarded(first.dtype(), tokens_, first.columns(), test_.x, device, x_values);
    terms_ = {copy_to(by_row, device), copy_to(c, device), copy_to({by_token.data, DType::f32, {tokens_}}, device)};
  }

  std::int64_t tokens() const { return tokens_; }

  /// run(x, ends, y, options) must leave the right bits, and touch nothing else. Unless given, the ends are the right
  /// ones.
  template <class Run>
  ::testing::AssertionResult is_passed_by(const Run& run, std::vector<std::int32_t> ends = {}) const {
    if (ends.empty()) std::partial_sum(test_.counts.begin(), test_.counts.end(), std::back_inserter(ends));
    // The spare tokens' rows lie in the guard behind it.
    Placement placement = test_.y;
    placement.offset += test_.spare_tokens * (columns_ + placement.padding);
    GuardedMatrix y(test_.y_dtype, tokens_ - test_.spare_tokens, columns_, placement, device_);
    y.expect([&](std::int64_t token, std::int64_t column) { return right_.as<float>()[token * columns_ + column]; });
    MutableTensorView all = y.view();
    all.shape[0] = tokens_;
    const Tensor placed_ends = copy_to({ends.data(), DType::s32, {std::ssize(ends)}}, device_);
    run(x_, placed_ends, all, options_of(terms_[0], terms_[1], terms_[2]));
    return y.holds_what_is_expected();
  }

 private:
  RunOptions options_of(const TensorView& by_row, const TensorView& c, const TensorView& by_token) const {
    RunOptions options{.activation = test_.gated ? Activation::relu : Activation::none, .gated = test_.gated};
    if (!test_.has_terms) return options;
    options.w_scale = options.beta = by_row;
    options.bias = by_row;
    options.c = c;
    options.x_scale = by_token;
    return options;
  }

  GroupedCase test_;
  Device device_;
  std::int64_t tokens_;
  std::int64_t columns_;
  Tensor right_;
  Tensor x_;
  std::vector<Tensor> terms_;
};

/// Each has other values, and the zeros that suit the layout.
inline std::vector<Matrix> integer_batch(std::int64_t count, std::int64_t rows, std::int64_t columns, Layout layout,
                                         DType dtype = DType::f16) {
  std::vector<Matrix> batch;
  for (std::int64_t i = 0; i < count; ++i) {
    const Fill values =
        random_integers(layout == Layout::bitmap ? 0.2 + 0.1 * static_cast<double>(i % 5) : 0.9, 8 + i, 3);
    const Fill paired = dtype == DType::f32 ? one_of_two(values) : two_of_four(values);
    batch.emplace_back(tensor_of(dtype, rows, columns, layout == Layout::two_of_four ? paired : values));
  }
  return batch;
}

}  // namespace sievemm::testing
