// Finds how a multiplier rounds, from nothing but the results of crafted rows.
#pragma once

#include <map>
#include <string>

#include "core/arithmetic.hpp"
#include "verify/adder_model.hpp"

namespace sievemm::verify_testing {

/// A row's products are numbered by place. Place p is column 2p, so every row is both 2:4 and 1:2.
class AdderProbe {
 public:
  using Figures = std::map<std::string, std::string>;

  /// `places` is the number of stored products in an instruction.
  AdderProbe(Multiply multiply, DType w_dtype, DType x_dtype, int places)
      : multiply_(std::move(multiply)), w_dtype_(w_dtype), x_dtype_(x_dtype), places_(places) {}

  Figures figures() const {
    const int bits = aligned_bits();
    Figures found{{"aligned_bits", std::to_string(bits)},
                  {"aligned_bits_below_sum", std::to_string(aligned_bits_below_sum())},
                  {"aligned_bits_below_subnormal", std::to_string(aligned_bits_below_subnormal())},
                  {"alignment", alignment(bits)},
                  {"result_bits", std::to_string(result_bits())},
                  {"result", result_rounding(result_bits())},
                  {"products_a_step", products_a_step(bits)},
                  {"subnormal_w", fate(dot({{smallest(w_dtype_), 256}}), smallest(w_dtype_) * 256)},
                  {"subnormal_x", fate(dot({{256, smallest(x_dtype_)}}), smallest(x_dtype_) * 256)}};
    if (bits < 22) found["instructions_a_run"] = instructions_a_run(bits);
    if (least_exponent(w_dtype_) == -126) found["subnormal_result"] = fate(dot({{0x1p-70, 0x1p-70}}), 0x1p-140);
    if (w_dtype_ == DType::f32) {
      found["low_bits_of_w"] =
          rounding([&](double part) { return dot({{std::copysign(1, part) + part / 1024, 1}}); }, 1, 0x1p-10);
      found["low_bits_of_x"] =
          rounding([&](double part) { return dot({{1, std::copysign(1, part) + part / 1024}}); }, 1, 0x1p-10);
    }
    return found;
  }

  /// Multiplies rows that lose the most: a large product every `period` places, and between them products just under a
  /// power of two, for each one near the adder's last bit. In f32, also operands with every bit set that tf32 drops.
  void multiply_worst_rows(int length, int period) const {
    const int bits = aligned_bits();
    for (int depth = bits - 1; depth <= bits + 1; ++depth) {
      Row row(length, product_of(0.875 * below(depth)));
      for (int place = 0; place < length; place += period) row[place] = product_of(kLarge);
      dot(row);
    }
    constexpr double kAllLowBits = 1 + 0x1p-10 - 0x1p-23;
    if (w_dtype_ == DType::f32) dot(Row(length, {kAllLowBits, kAllLowBits}));
  }

 private:
  struct Pair {
    double w = 0;
    double x = 0;
  };
  using Row = std::vector<Pair>;

  /// From here, products of normal numbers reach down kDeepest powers of two even in e4m3.
  static constexpr double kLarge = 0x1p16;
  static constexpr int kDeepest = 28;

  static double below(int depth) { return std::ldexp(kLarge, -depth); }

  static Pair product_of(double value) {
    const double x = std::ldexp(1.0, std::ilogb(value) / 2);
    return {value / x, x};
  }

  /// For f32, the smallest that tf32 holds.
  static double smallest(DType dtype) {
    return std::ldexp(1.0, least_exponent(dtype) - std::min(10, element_format(dtype).fraction_bits));
  }

  static std::string fate(double result, double exact) {
    if (result == exact) return "kept";
    return result == 0 ? "flushed" : ::testing::PrintToString(result / exact) + "_of_it";
  }

  /// `result_with(part)` is what becomes of ±(base + |part| · unit).
  template <class Result>
  static std::string rounding(const Result& result_with, double base, double unit) {
    const double up = (result_with(0.75) - base) / unit;
    const double down = (result_with(-0.75) + base) / unit;
    if (up == 0 && down == 0) return "truncated";
    if (up == 1 && down == -1) return "rounded";
    return "0.75_gives_" + ::testing::PrintToString(up) + "_and_-0.75_gives_" + ::testing::PrintToString(down);
  }

  template <class Survives>
  static int deepest(const Survives& survives, int limit = kDeepest) {
    int depth = 0;
    while (depth < limit && survives(depth + 1)) ++depth;
    return depth;
  }

  double dot(const Row& row) const {
    const std::int64_t k = 2 * round_up(std::ssize(row), places_);
    const Tensor w = zeros(w_dtype_, {1, k});
    const Tensor x = zeros(x_dtype_, {1, k});
    for (std::int64_t place = 0; place < std::ssize(row); ++place) {
      set(w, 2 * place, row[place].w);
      set(x, 2 * place, row[place].x);
    }
    return get(multiply_(w, x), 0);
  }

  /// Large products that cancel show what alignment left of a small one, whatever the result is rounded to.
  double between_large(double small) const { return dot({product_of(kLarge), product_of(small), product_of(-kLarge)}); }

  int aligned_bits() const {
    return deepest([&](int depth) { return between_large(below(depth)) == below(depth); });
  }

  std::string alignment(int bits) const {
    return rounding([&](double part) { return between_large(part * below(bits)); }, 0, below(bits));
  }

  /// The large term is the running sum. A whole instruction of small products adds up to what the result can show.
  int aligned_bits_below_sum() const {
    return deepest([&](int depth) {
      Row row(places_);
      row.front() = product_of(kLarge);
      row.resize(2 * row.size(), product_of(below(depth)));
      return dot(row) > kLarge;
    });
  }

  /// Fewer than aligned_bits() if a subnormal weight counts as the least normal number.
  int aligned_bits_below_subnormal() const {
    const Pair large{smallest(w_dtype_), std::ldexp(1.0, 1 - least_exponent(x_dtype_))};
    const int top = std::ilogb(large.w * large.x);
    const auto survives = [&](int depth) {
      const int w_exponent = std::max(least_exponent(w_dtype_), (top - depth) / 2);
      const Pair small{std::ldexp(1.0, w_exponent), std::ldexp(1.0, top - depth - w_exponent)};
      return dot({large, small, {-large.w, large.x}}) == small.w * small.x;
    };
    return deepest(survives, std::min(kDeepest, top - least_exponent(w_dtype_) - least_exponent(x_dtype_)));
  }

  /// Two large products carry, so the result needs one more bit than alignment does.
  int result_bits() const {
    return 1 + deepest([&](int depth) {
             return dot({product_of(kLarge), product_of(kLarge), product_of(below(depth))}) ==
                    2 * kLarge + below(depth);
           });
  }

  std::string result_rounding(int bits) const {
    const double unit = 4 * below(bits);
    const auto result_with = [&](double part) {
      Row row(4, product_of(std::copysign(kLarge, part)));
      row.push_back(product_of(part * unit));
      return dot(row);
    };
    return rounding(result_with, 4 * kLarge, unit);
  }

  /// A tiny product is lost only in the step in which two large ones cancel.
  std::string products_a_step(int bits) const {
    int count = 2;
    int last = 1;
    for (int place = 2; place < 3 * places_; ++place) {
      Row row{product_of(kLarge), product_of(-kLarge)};
      row.resize(place);
      row.push_back(product_of(below(bits + 2)));
      if (dot(row) != 0) continue;
      ++count;
      last = place;
    }
    return std::to_string(count) + (last + 1 == count ? "" : "_spread_over_" + std::to_string(last + 1));
  }

  /// A product too small for the adder survives once the large one has moved to f32.
  std::string instructions_a_run(int bits) const {
    constexpr int kLongest = 32;
    for (int instruction = 1; instruction < kLongest; ++instruction) {
      Row row(static_cast<std::size_t>(kLongest) * places_);
      row.front() = product_of(kLarge);
      row[static_cast<std::size_t>(instruction) * places_] = product_of(below(bits + 2));
      if (dot(row) != kLarge) return std::to_string(instruction);
    }
    return "all";
  }

  Multiply multiply_;
  DType w_dtype_;
  DType x_dtype_;
  int places_;
};

}  // namespace sievemm::verify_testing
