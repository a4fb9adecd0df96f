// The rules that the tensors of a run must keep.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "api/weight_state.hpp"

namespace sievemm {

inline constexpr std::array kFactorTypes = {DType::f32};
inline constexpr std::array kBiasTypes = {DType::f16, DType::bf16, DType::f32};
/// Of some Y, and so of any C.
inline constexpr std::array kOutputTypes = {DType::f16,  DType::bf16, DType::f32, DType::e4m3,
                                            DType::e5m2, DType::s8,   DType::s32};

/// Refuses operands and terms that don't fit the weight or each other. In a `grouped` product they have no dimension
/// for the batch.
void check_operands(const WeightData& weight, const TensorView& x, const TensorView& y, const RunOptions& options,
                    bool grouped = false);

/// All but its shape. `what` names the tensor.
void check_placement(const WeightData& weight, const TensorView& view, std::span<const DType> types,
                     std::string_view what);

void check_workspace(const Workspace& workspace, std::size_t needed);

/// Refuses a C that would be ignored because no beta was given.
void require_beta_for_c(const RunOptions& options);

/// There is no bias, and no term changes a sum.
bool leaves_sums_alone(const RunOptions& options);

/// Y's last size for a W with these rows.
std::int64_t output_columns(std::int64_t rows, bool gated);

/// The tokens that X brings to each matrix. X need not have been checked.
std::int64_t token_count(const WeightData& weight, const TensorView& x);

/// `what` names the tensor.
void require_type(const WeightData& weight, DType dtype, std::span<const DType> allowed, std::string_view what);

}  // namespace sievemm
