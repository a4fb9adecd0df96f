// A checkpoint does not record the classes of its layers, so this goes by the names that transformers' models use.
#pragma once

#include <string_view>

#include "io/checkpoint/config.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm::io {

/// Whether it is the weight of a linear layer in the body of the model.
bool is_linear(const Config& config, std::string_view tensor_name, DType dtype, const Shape& shape);

/// Whether it is part of a router, whose few rows decide which experts run.
bool is_router(const Config& config, std::string_view tensor_name);

/// Whether it is the weight of a Conv1D, which is stored [in, out].
bool is_transposed(const Config& config, std::string_view tensor_name);

}  // namespace sievemm::io
