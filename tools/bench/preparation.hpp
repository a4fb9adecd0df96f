// What the files of `--suite prepare` share.
#pragma once

#include <string>

#include "bench/entry.hpp"

namespace sievemm::bench {

Judgement wrong_unless(bool right, std::string explanation);

/// Judges a packed `matrix` by a product.
Judgement judge_packed(const Weight& weight, const Matrix& matrix, const Sweep& sweep);

/// Times the steps that only the host has, on unstructured weights of the layer's size and sparsity.
void run_host_steps(const Layer& layer, const Sweep& sweep, Timer& timer, const RowSink& report);

}  // namespace sievemm::bench
