// From the caller's tensors to what a back end multiplies.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/product.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm {

/// Checked operands as 2-D products. Each matrix has none if Y is empty, one if the dimensions of the tokens merge into
/// a single stride in every tensor, and else as few as the strides allow.
class Products {
 public:
  Products(const TensorView& x, const MutableTensorView& y, const RunOptions& options, bool batched = false);

  /// For each matrix.
  std::int64_t parts() const { return parts_; }
  Product at(std::int64_t matrix, std::int64_t part) const;
  /// One for the whole batch, if each matrix's tokens follow the last one's in X and its scales, or all share X.
  std::optional<Product> joined() const;

 private:
  /// A leading dimension of Y, and how many elements each tensor moves along it.
  struct Axis {
    std::int64_t size = 1;
    std::int64_t x = 0;
    std::int64_t y = 0;
    std::int64_t c = 0;
    std::int64_t x_scale = 0;

    bool continues_in(const Axis& next) const;
    void advance(Product& product, std::int64_t steps) const;
  };

  Product first_;
  Axis batch_;
  std::vector<Axis> outer_;  ///< those that no product covers; seldom any
  std::int64_t parts_ = 0;
};

/// Some of a product's tokens.
Product tokens_of(Product product, std::int64_t first, std::int64_t count);

/// For a 2-D X and a Y that is not empty.
inline Product as_product(const TensorView& x, const MutableTensorView& y, const RunOptions& options) {
  return Products(x, y, options).at(0, 0);
}

}  // namespace sievemm
