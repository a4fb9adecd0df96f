// The formats themselves are tested against NumPy and the safetensors package, in tests/cli.
#include "sievemm/io.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "sparsity/examples.hpp"
#include "support/expect.hpp"

namespace sievemm::testing {
namespace {

class Files : public ::testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  std::filesystem::path folder = ::testing::TempDir() + "sievemm-files-" + std::to_string(getpid());
  std::string path = folder / "a.safetensors";
};

TEST_F(Files, NoDamagedBitGivesAnotherMatrix) {
  std::vector<double> values(80);
  for (std::size_t i = 0; i < values.size(); i += 3) values[i] = static_cast<double>(i);
  FileWriter writer(path);
  ASSERT_EQ(writer.add_packed("fc.weight", with_values(DType::f16, {2, 40}, values)), FormKind::bitmask);
  const std::int64_t bytes = writer.commit();
  ASSERT_EQ(values_of(load_matrix(path)), values);

  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const auto flip = [&](std::int64_t bit) {
    const int byte = file.seekg(bit / 8).get();
    file.seekp(bit / 8).put(static_cast<char>(byte ^ 1 << bit % 8)).flush();
  };
  for (std::int64_t bit = 0; bit < 8 * bytes; ++bit) {
    flip(bit);
    EXPECT_THAT([&] { load_matrix(path); }, is_refused_with(path)) << "bit " << bit;
    flip(bit);
  }
}

TEST_F(Files, AnErrorDuringTheCommitLeavesNothing) {
  {
    FileWriter writer(path);
    writer.add("a", zeros(DType::f32, {4}));
    writer.add("b", DType::f32, {4}, [] { return zeros(DType::f32, {5}); });
    EXPECT_THAT([&] { writer.commit(); }, is_refused_with(path, "'b'", "announced as 4 f32"));
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

TEST_F(Files, ATensorIsAlignedAndOutlivesItsFile) {
  FileWriter writer(path);
  writer.add("a", zeros(DType::u8, {3}));
  writer.add("b", with_values(DType::f64, {1, 2}, {3, 4}));
  writer.commit();
  const ConstTensor tensor = load_tensor(path + ":b");
  std::filesystem::remove(path);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.data) % 8, 0);
  EXPECT_THAT(values_of(tensor), ::testing::ElementsAre(3, 4));
}

TEST_F(Files, NamesThatWouldBeMisreadAreRefused) {
  EXPECT_THAT([&] { FileWriter(path, {{"sievemm.note", "x"}}).commit(); }, is_refused_with("reserved"));
  FileWriter writer(path);
  writer.add_packed("w", zeros(DType::f16, {4, 64}));
  EXPECT_THAT([&] { writer.add("w", zeros(DType::f16, {1})); }, is_refused_with("'w'", "twice"));
}

TEST_F(Files, WhatWouldNotLoadIsNotWritten) {
  const auto write = [&](const std::string& tensor_name, const Shape& shape, const Metadata& metadata) {
    FileWriter writer(path, metadata);
    writer.add_packed("w_orig", zeros(DType::f16, {4, 64}));
    writer.add(tensor_name, zeros(DType::f16, shape));
    writer.commit();
  };
  EXPECT_THAT([&] { write("w_mask", {4, 64}, {}); }, is_refused_with("'w_mask'", "would not load"));
  EXPECT_THAT([&] { write("caf\xe9", {1}, {}); }, is_refused_with("caf\\xe9", "UTF-8"));
  EXPECT_THAT([&] { write("b", {1}, {{"note", "caf\xe9"}}); }, is_refused_with("UTF-8"));
  EXPECT_THAT([&] { write("b", Shape(65, 1), {}); }, is_refused_with("65 dimensions"));
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

}  // namespace
}  // namespace sievemm::testing
