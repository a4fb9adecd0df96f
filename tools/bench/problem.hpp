// A product as the benchmark poses it, to sievemm and to each peer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sievemm/pattern.hpp"
#include "sievemm/weight.hpp"

namespace sievemm::bench {

struct Types {
  DType operands = DType::f16;
  DType output = DType::f16;
  Precision precision = Precision::standard;

  /// The spelling of `--dtype`.
  std::string_view operands_name() const { return precision == Precision::tf32 ? "tf32" : name(operands); }
  /// What the sparse tensor cores take.
  Pattern pattern() const { return precision == Precision::tf32 ? Pattern::one_of_two : Pattern::two_of_four; }
};

constexpr bool is_fp8(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }

enum class Order : std::uint8_t { row_major, column_major };

/// The spelling of JSON reports.
constexpr std::string_view name(Order order) { return order == Order::row_major ? "row" : "column"; }

/// How a product may differ from that of a plain nn.Linear.
struct Terms {
  float alpha = 1;
  float beta = 0;
  std::int64_t batch = 1;  ///< of W, X, C and Y alike, one after another in memory
  Order w = Order::row_major;
  Order x = Order::row_major;
  Order y = Order::row_major;
  std::optional<Order> c = {};        ///< Y's, unless given
  std::optional<DType> x_dtype = {};  ///< W's, unless given
  std::optional<DType> c_dtype = {};  ///< Y's, unless given
  /// If not 0, the product is grouped: the batch is of experts, and each of the n tokens goes to this many.
  std::int64_t top = 0;

  /// The same arithmetic on row-major operands of the usual types.
  Terms plainly_stored() const { return {.alpha = alpha, .beta = beta, .batch = batch}; }
  /// The same, but for the orders of W, X and Y.
  Terms in_same_orders() const { return {alpha, beta, batch, w, x, y}; }
};

/// What is not as usual, such as "beta 1, X column-major". Empty if nothing is.
std::string describe(const Terms& terms);

/// Y[n,m] = alpha · X[n,k] · W[m,k]ᵀ + beta · C[n,m], all on one device.
struct Problem {
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t n = 0;
  Types types;
  Terms terms = {};

  /// That of the terms, times a power of two that keeps the sums of full-range s8 operands inside Y's type. The power
  /// is 1 for s32, and for floats.
  float alpha() const;
  /// That all the matrices multiply together.
  std::int64_t all_tokens() const { return n * (terms.top > 0 ? terms.top : terms.batch); }
  DType x_dtype() const { return terms.x_dtype.value_or(types.operands); }
  DType c_dtype() const { return terms.c_dtype.value_or(types.output); }
  Order c_order() const { return terms.c.value_or(terms.y); }
};

}  // namespace sievemm::bench
