// Files that other people wrote give the exact product in every layout that takes them.
#include <cmath>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "api/on_device.hpp"
#include "core/text.hpp"

namespace sievemm::testing {
namespace {

constexpr std::int64_t kTokens = 13;

class PublicData : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (!std::filesystem::exists(folder_ / "index.json")) {
      GTEST_SKIP() << "no public data in " << folder_ << "; set SIEVEMM_TEST_DATA";
    }
  }

  /// A vector counts as one row.
  static std::vector<Matrix> matrices_in(const StoredTensor& stored) {
    if (const auto* matrix = std::get_if<Matrix>(&stored)) return {*matrix};
    const Tensor tensor = convert(std::get<ConstTensor>(stored), dtype_of(stored));
    return matrices_of(tensor.rank() == 1 ? reshaped(tensor, {1, tensor.size()}) : tensor);
  }

  void expect_exact_for(std::string_view subfolder) const {
    int checked = 0;
    for (const nlohmann::json& entry : nlohmann::json::parse(std::ifstream(folder_ / "index.json"))) {
      const std::string file = entry.at("file");
      if (!file.starts_with(subfolder) || entry.value("expect", "") == "refuse") continue;
      SCOPED_TRACE(file);
      const FileReader reader(folder_ / file);
      for (const std::string& tensor_name : reader.names()) {
        for (const Matrix& stored : matrices_in(reader.read(tensor_name))) {
          expect_exact_in_each_layout(with_dtype(stored, DType::f16));
          ++checked;
        }
      }
    }
    EXPECT_GT(checked, 0);
  }

 private:
  /// Small integers keep the sums of integers exact. Other weights are each met alone, by a row of the identity.
  static std::vector<Tensor> inputs_for(const std::vector<float>& w, std::int64_t columns) {
    if (std::ranges::all_of(w, [](float value) { return value == std::round(value); })) {
      return {tensor_of(DType::f16, kTokens, columns, random_integers(1, 2))};
    }
    std::vector<Tensor> inputs;
    for (std::int64_t first = 0; first < columns; first += kTokens) {
      inputs.push_back(
          tensor_of(DType::f16, kTokens, columns, [=](auto token, auto column) { return column == first + token; }));
    }
    return inputs;
  }

  static std::vector<float> exact_product(const std::vector<float>& w, const std::vector<float>& x) {
    const std::size_t columns = x.size() / kTokens;
    const std::size_t rows = w.size() / columns;
    std::vector<float> y(kTokens * rows);
    for (std::size_t i = 0; i < y.size(); ++i) {
      y[i] = static_cast<float>(
          std::inner_product(&w[i % rows * columns], &w[i % rows * columns] + columns, &x[i / rows * columns], 0.0));
    }
    return y;
  }

  void expect_exact_in_each_layout(const Matrix& w) const {
    const std::vector<float> values = values_of(to_dense(w));
    for (const Tensor& x : inputs_for(values, w.columns())) {
      const std::vector<float> expected = exact_product(values, values_of(x));
      for (const Layout layout : {Layout::automatic, Layout::dense, Layout::bitmap, Layout::two_of_four, Layout::gather,
                                  Layout::split, Layout::hybrid}) {
        if (layout == Layout::two_of_four && !check(w).ok()) continue;
        const GuardedMatrix y(DType::f32, kTokens, w.rows(), {}, device, 0xff);
        matmul(Weight(w, {.device = device, .layout = layout}), copy_to(x, device), MutableTensorView(y.view()));
        EXPECT_TRUE(values_of(y.view()) == expected) << "in the layout " << name(layout);
      }
    }
  }

  const std::string setting_ = environment("SIEVEMM_TEST_DATA");
  const std::filesystem::path folder_ =
      std::filesystem::path(SIEVEMM_SOURCE_DIR) / (setting_.empty() ? "../shared/data" : setting_);
};

TEST_P(PublicData, PrunedLayersAreExactInEachLayout) { expect_exact_for("dlmc/"); }
TEST_P(PublicData, MatrixMarketFilesAreExactInEachLayout) { expect_exact_for("mtx/"); }
TEST_P(PublicData, NumPyArraysAreExactInEachLayout) { expect_exact_for("npy/"); }
TEST_P(PublicData, SafetensorsAreExactInEachLayout) { expect_exact_for("safetensors/"); }

INSTANTIATE_TEST_SUITE_P(On, PublicData, OnDevice::both(), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
