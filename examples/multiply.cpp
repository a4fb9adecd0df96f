// Packs a pruned matrix once, then multiplies two tokens by it on the CPU.
#include <iostream>
#include <sievemm/sievemm.hpp>
#include <vector>

int main() {
  using sievemm::DType;
  const std::vector<float> w = {1, 0, 0, 2,  //
                                0, 3, 0, 0,  //
                                0, 0, 4, 5};
  const std::vector<float> x = {1, 1, 1, 1,  //
                                1, 2, 3, 4};
  std::vector<float> y(6);

  const sievemm::Weight weight(sievemm::TensorView(w.data(), DType::f32, {3, 4}));
  sievemm::matmul(weight, {x.data(), DType::f32, {2, 4}}, {y.data(), DType::f32, {2, 3}});

  for (const float value : y) std::cout << value << ' ';  // 3 3 9 9 6 32
  std::cout << '\n';
}
