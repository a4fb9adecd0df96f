#pragma once

#include <optional>

#include "verify/explain.hpp"
#include "verify/kept_terms.hpp"
#include "verify/request.hpp"

namespace sievemm::verifier {

enum class Kept : std::uint8_t { where_summed, on_host };

EarlyRounding early_rounding(const Shortcuts& shortcuts);

/// All that can be said of a result without the operands.
struct FirstLook {
  Verification verification;
  Tally tally;
  // These are looked for only if every element is ok.
  SharedError shared = SharedError::none;
  bool may_be_misrounded = false;
};

/// The f64 sums of one product, with its terms and bounds. It holds no reference to the request.
class Product {
 public:
  Product(const Request& request, Kept kept);

  FirstLook judge(const TensorView& y, Stream stream) const;

  const Shape& y_shape() const { return y_shape_; }
  /// Where it was summed.
  Device device() const { return device_; }
  int threads() const { return threads_; }
  IntegerSizes sizes() const { return sizes_; }
  /// For a product with at least one output.
  const Rule& rule() const { return rule_; }

 private:
  Shape y_shape_;
  Device device_;
  Device home_;  ///< where it is kept, and judges
  int threads_;
  Tensor totals_;
  IntegerSizes sizes_{};
  std::optional<KeptTerms> terms_;
  Rule rule_{};
  Account account_;
};

}  // namespace sievemm::verifier
