// What a caller asks to have verified, and the checks that it makes sense.
#pragma once

#include <span>
#include <vector>

#include "sievemm/verify.hpp"

namespace sievemm::verifier {

/// It borrows X and the terms.
struct Request {
  Request(std::span<const Matrix> matrices, bool is_batch, const TensorView& input, const RunOptions& terms,
          const VerifyOptions& wanted);

  std::vector<Matrix> w;          ///< a quantised one by its real values, in f32
  std::vector<Matrix> quantized;  ///< as they were given, if they are so
  bool batched;                   ///< X's first dimension picks the matrix
  const TensorView& x;
  const RunOptions& run;
  VerifyOptions options;
};

/// Checks the operands and terms against each other, and returns the shape of Y.
Shape check_request(const Request& request);

void check_result(const TensorView& y, const Shape& shape);

/// Y in the type that it is judged in. It borrows a Y that has that type.
ConstTensor as_judged(const TensorView& y, DType w, DType x, const VerifyOptions& options);

/// Refuses a C that shares memory with Y, and so no longer holds what the product read.
void require_intact_c(const RunOptions& run, const TensorView& y);

}  // namespace sievemm::verifier
