#include "bench/operands.hpp"

#include "bench/strays.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::bench {
namespace {

Shape batch_of(const Problem& problem, std::int64_t rows, std::int64_t columns) {
  return problem.terms.batch == 1 ? Shape{rows, columns} : Shape{problem.terms.batch, rows, columns};
}

Tensor transposed(const Tensor& tensor) { return Tensor(tensor.transposed(), tensor.owner); }

Tensor in_order(const Tensor& row_major, Order order) {
  return order == Order::row_major ? row_major : transposed(copy_to(row_major.transposed(), row_major.device));
}

Tensor make_c(const Problem& problem, Device device) {
  const Shape shape = batch_of(problem, problem.n, problem.m);
  if (problem.c_dtype() != DType::s32) return random_tensor(problem.c_dtype(), shape, device, Seed::addend);
  return copy_to(convert(random_tensor(DType::s8, shape, cpu(), Seed::addend), DType::s32), device);
}

}  // namespace

Tensor make_w(const Layer& layer, const Problem& problem, Device device) {
  const Tensor w = random_tensor(problem.types.operands, batch_of(problem, layer.m, layer.k), device, Seed::weights,
                                 layer.sparsity, layer.pattern);
  add_strays({w.data, w.dtype, {problem.terms.batch * layer.m, layer.k}, device}, layer.strays);
  return in_order(w, problem.terms.w);
}

std::vector<Matrix> make_matrices(const Layer& layer, const Problem& problem, Device device) {
  if (!layer.source && (problem.terms.batch > 1 || problem.terms.w != Order::row_major)) {
    return matrices_of(make_w(layer, problem, device));
  }
  std::vector<Matrix> matrices{make_weights(layer, problem.types.operands, device)};
  while (std::ssize(matrices) < problem.terms.batch)
    matrices.push_back(make_weights(layer, problem.types.operands, device));
  return matrices;
}

Tensor make_y(const Problem& problem, Device device) {
  if (problem.terms.y == Order::row_major)
    return empty(problem.types.output, batch_of(problem, problem.n, problem.m), device);
  return transposed(empty(problem.types.output, batch_of(problem, problem.m, problem.n), device));
}

Inputs::Inputs(const Problem& problem, Device device)
    : x(in_order(random_tensor(problem.x_dtype(), batch_of(problem, problem.n, problem.k), device, Seed::tokens),
                 problem.terms.x)),
      run{.alpha = problem.alpha(), .beta = problem.terms.beta} {
  if (problem.terms.beta == 0) return;
  c = in_order(make_c(problem, device), problem.c_order());
  run.c = c;
}

std::int64_t token_bytes(const Problem& problem) {
  const std::int64_t tokens = problem.all_tokens();
  return byte_size(problem.x_dtype(), tokens * problem.k) + byte_size(problem.types.output, tokens * problem.m) +
         (problem.terms.beta != 0 ? byte_size(problem.c_dtype(), tokens * problem.m) : 0);
}

}  // namespace sievemm::bench
