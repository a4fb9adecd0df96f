// A problem's tensors, in its types, orders and batch. Without a batch they have two dimensions.
#pragma once

#include <cstdint>
#include <vector>

#include "bench/data.hpp"
#include "bench/problem.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::bench {

/// Random weights of the layer's kind, as one tensor.
Tensor make_w(const Layer& layer, const Problem& problem, Device device);
/// The layer's weights, once for each matrix of the batch. A source keeps its own order.
std::vector<Matrix> make_matrices(const Layer& layer, const Problem& problem, Device device);
/// Its elements are not set.
Tensor make_y(const Problem& problem, Device device);

/// What a product reads beside W. Their values don't depend on the orders.
struct Inputs {
  Inputs(const Problem& problem, Device device);

  Tensor x;
  Tensor c;        ///< without elements if beta is 0
  RunOptions run;  ///< refers to `c`
};

/// The bytes of X, C and Y.
std::int64_t token_bytes(const Problem& problem);

}  // namespace sievemm::bench
