// The tensors beside a quantised P.weight: P.weight_scale, P.input_scale, zero points, and those of other schemes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/checkpoint/quantization.hpp"
#include "io/contents.hpp"

namespace sievemm::io {

/// Whether a tensor of that name says how others are quantised: a scale, a zero point or an index of groups.
bool is_scale(std::string_view tensor_name);

/// Whether it is one of a key-value cache.
bool is_cache_scale(std::string_view tensor_name);
/// Whether it is that, or one of a layer's input or output.
bool leaves_weights_alone(std::string_view tensor_name);
/// For one that sievemm does not know.
[[noreturn]] void refuse_scale(const std::string& tensor_name);

/// A sparse form is not expanded for it.
std::int64_t nonzeros_in(const StoredTensor& tensor);

/// Those that belong to the layer of a weight.
std::vector<std::string> scales_beside(const Contents& contents, const std::string& weight_name);

/// Refuses, by a tensor's name, what one scale a row can't express.
void require_plain_scales(const Contents& contents);

/// A weight among its neighbours.
struct StoredLayer {
  const Contents& contents;
  const Quantization& quantization;
  const std::string& weight_name;
  bool is_transposed = false;
  bool has_own_scales = false;  ///< it reads as a Matrix in the quantised form
};

/// Refuses a weight_scale that is neither one number nor one for each output of `weight`.
void require_fitting_scale(const Shape& weight, bool is_transposed, std::int64_t scales);

/// Empty if the stored values are the weights. Refuses a layer whose weights are anything but those times the scale.
std::optional<LayerScales> read_scales(const StoredLayer& layer);

/// Empty unless it has one that is a single number.
std::optional<ConstTensor> read_input_scale(const StoredLayer& layer);
InputRounding read_input_rounding(const StoredLayer& layer, const std::string& name_in_model);

/// The real values of a matrix of codes, whose `scales` are those of LayerScales::weight.
Tensor times_scales(const ConstTensor& codes, const ConstTensor& scales, bool is_transposed, DType dtype);

}  // namespace sievemm::io
