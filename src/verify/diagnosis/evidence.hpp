// A result that is in doubt, and the means to try a cause on it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sievemm/examine.hpp"
#include "verify/product.hpp"

namespace sievemm::verifier {

/// What a product was made from, on any devices.
struct Inputs {
  std::vector<Matrix> w;
  std::vector<Matrix> quantized;  ///< as in Request
  bool batched;
  TensorView x;
  VerifyOptions options;

  explicit Inputs(const Request& request)
      : w(request.w), quantized(request.quantized), batched(request.batched), x(request.x), options(request.options) {}
};

/// An element of Y. Tokens count through the whole batch.
struct Spot {
  Index token;
  Index row;
};

/// Changes an element's facts to what they would be under some cause.
using Hypothesis = std::function<void(Facts& facts, Spot spot)>;

inline bool is_ok(const Facts& facts) {
  const Finding found = Output(facts).judge();
  return found.ok() && !(facts.closely && found.stands_out);
}

/// The sum of products that would give this Y, if only one would.
std::optional<double> implied_sum(const Facts& facts);

/// Which elements are bad.
enum class Scrutiny : std::uint8_t {
  bounds,         ///< the suspect and wrong ones
  standing_out,   ///< and those that stand out
  best_rounding,  ///< all that differ from the rounded reference, for an error that only shows in all together
};

/// At least one element is bad. Everything here is on the host.
class Evidence {
 public:
  Evidence(const Product& product, const Inputs& inputs, const Rows& y, DType y_dtype, Scrutiny scrutiny);

  const Product& product() const { return product_; }
  const Inputs& inputs() const { return inputs_; }
  const Operation& operation() const { return product_.rule().operation; }
  const Rows& x() const { return x_.rows(); }
  const Rows& y() const { return y_; }
  DType y_dtype() const { return y_dtype_; }
  const Matrix& w(Index token) const { return w_[token / n()]; }
  /// Y's columns, which are W's rows unless it is gated.
  Index m() const { return operation().outputs(); }
  /// The tokens of one matrix.
  Index n() const { return operation().tokens_each; }
  Index k() const { return w_.front().columns(); }
  Index size() const { return std::ssize(bad_); }

  Scrutiny scrutiny() const { return scrutiny_; }
  Facts facts(Spot spot) const;
  bool is_bad(Spot spot) const { return bad_[spot.token * m() + spot.row] != 0; }
  Index bad_count() const { return bad_count_; }
  /// Among the sample of them, with those that are alike counted once.
  Index distinct_bad_count() const;
  /// The smallest that holds the bad elements.
  const Region& region() const { return region_; }
  bool is_in_region(Spot spot) const;
  /// Elements from all over Y, from the region, and bad ones, each in no order: any first few are a fair sample too.
  const std::vector<Spot>& sample() const { return sample_; }
  const std::vector<Spot>& region_sample() const { return region_sample_; }
  const std::vector<Spot>& bad_sample() const { return bad_sample_; }

  /// Whether `test` is true of every element. It may be called from several threads.
  bool all(const std::function<bool(Spot)>& test) const;
  /// The sample in which a verdict looks for a shared error, under the hypothesis.
  std::vector<Facts> sampled_facts(const Hypothesis& hypothesis) const;
  /// Whether every element is ok under the hypothesis, and they share no error.
  bool fits(const Hypothesis& hypothesis) const;

 private:
  void survey();

  const Product& product_;
  const Inputs& inputs_;
  std::vector<Matrix> w_;
  Operand x_;
  Rows y_;
  DType y_dtype_;
  Scrutiny scrutiny_;
  std::vector<char> bad_;
  Index bad_count_ = 0;
  Region region_;
  std::vector<Spot> sample_;
  std::vector<Spot> region_sample_;
  std::vector<Spot> bad_sample_;
};

/// A few bad elements and others, all of one matrix, for a cause that costs a sum to try.
std::vector<Spot> trials_of(const Evidence& evidence);

/// Whether an element is ok as the sum of other products: of `row` with X's value at each of its columns.
bool is_ok_with(const Evidence& evidence, Spot spot, const std::vector<Nonzero>& row,
                const std::function<double(Index column)>& x_at);

}  // namespace sievemm::verifier
