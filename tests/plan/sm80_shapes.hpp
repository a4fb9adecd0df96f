#pragma once

#include <vector>

#include "cuda/device/config.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::testing {

/// Blocks and warps for s8 whose widths, in every relation to each other, are hard on an epilogue that writes f16.
inline std::vector<PlanOptions> awkward_s8_shapes() {
  struct Shape {
    int block_m, block_n, warp_m, warp_n;
  };
  // clang-format off
  const std::vector<Shape> shapes{
      {16, 16, 16, 16},    {16, 128, 16, 128},  {16, 256, 16, 128},   {32, 16, 32, 16},    {32, 128, 16, 64},
      {32, 128, 16, 128},  {32, 128, 32, 32},   {32, 128, 32, 64},    {32, 128, 32, 128},  {32, 256, 16, 128},
      {32, 256, 32, 64},   {32, 256, 32, 128},  {64, 16, 64, 16},     {64, 32, 32, 32},    {64, 32, 64, 32},
      {64, 128, 16, 128},  {64, 128, 32, 128},  {64, 128, 64, 128},   {64, 256, 16, 128},  {64, 256, 32, 128},
      {64, 256, 64, 128},  {128, 16, 128, 16},  {128, 32, 128, 32},   {128, 64, 128, 64},  {128, 128, 16, 128},
      {128, 128, 32, 128}, {128, 128, 64, 128}, {128, 256, 128, 128}, {256, 32, 128, 32},  {256, 64, 128, 64},
      {256, 128, 32, 128}, {256, 128, 64, 128}, {256, 128, 128, 128}};
  // clang-format on
  std::vector<PlanOptions> options;
  options.reserve(shapes.size());
  for (const Shape& shape : shapes) {
    options.push_back({.block = TileShape{shape.block_m, shape.block_n, 64},
                       .warp = TileShape{shape.warp_m, shape.warp_n, 64},
                       .instruction = TileShape{16, 8, 32},
                       .stages = 3});
  }
  return options;
}

/// The sm80 kernel's operands: each layout in each of its types.
inline std::vector<kernels::Operands> all_warp_operands() {
  using enum kernels::Type;
  std::vector<kernels::Operands> all{{Layout::bitmap, f32, f32, false, true}, {Layout::dense, f32, f32, false, true}};
  for (const Layout layout : {Layout::bitmap, Layout::dense, Layout::two_of_four}) {
    for (const kernels::Type type : {f16, bf16, f32, s8}) all.push_back({layout, type, type});
    all.insert(all.end(), {{layout, e4m3, e4m3, true}, {layout, e5m2, e4m3, true}, {layout, e4m3, e5m2, false}});
  }
  all.insert(all.end(), {{Layout::hybrid, f16, f16}, {Layout::hybrid, bf16, bf16}});
  return all;
}

}  // namespace sievemm::testing
