// What only the library offers. The forms of checkpoints are tested through the command, in tests/cli.
#include "sievemm/checkpoint.hpp"

#include <fstream>

#include "io/checkpoint/folder.hpp"
#include "io/formats/safetensors.hpp"
#include "sparsity/examples.hpp"
#include "support/expect.hpp"
#include "support/scratch_folder.hpp"

namespace sievemm::testing {
namespace {

using ::testing::ElementsAre;

class Checkpoints : public ::testing::Test {
 protected:
  static Tensor sparse(DType dtype) {
    std::vector<double> values(128);
    for (std::size_t i = 0; i < values.size(); i += 5) values[i] = static_cast<double>(i % 7);
    return with_values(dtype, {2, 64}, values);
  }

  ScratchFolder folder{"checkpoint"};
};

TEST_F(Checkpoints, ShardsFillUpAndAreReplacedOnRequest) {
  CheckpointWriter sharded(folder.path, {.config = "{}", .max_shard_bytes = 100});
  sharded.add("large", zeros(DType::u8, {300}));
  sharded.add("a", zeros(DType::u8, {60}));
  sharded.add("b", zeros(DType::u8, {40}));
  sharded.commit();
  std::ofstream(folder.path / "tokenizer.json") << "{}";
  EXPECT_THAT(io::list_folder(folder.path),
              ElementsAre("config.json", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors",
                          "model.safetensors.index.json", "tokenizer.json"));
  EXPECT_THAT(CheckpointReader(folder.path).names(), ElementsAre("a", "b", "large"));

  EXPECT_THAT([&] { CheckpointWriter(folder.path, {.config = "{}"}).commit(); }, is_refused_with("not empty"));
  CheckpointWriter single(folder.path, {.config = "{}", .replace = true});
  single.add_packed("fc.weight", sparse(DType::f16));
  single.commit();
  EXPECT_THAT(io::list_folder(folder.path), ElementsAre("config.json", "model.safetensors", "tokenizer.json"));
  const CheckpointReader reader(folder.path);
  EXPECT_TRUE(reader.is_packed());
  EXPECT_EQ(reader.config(), "{}\n");
  EXPECT_EQ(values_of(reader.read_matrix("fc.weight")), values_of(sparse(DType::f16)));
}

TEST_F(Checkpoints, AReplacementThatFailsHalfwayPutsTheEarlierOneBack) {
  CheckpointWriter earlier(folder.path, {.config = R"({"earlier": 1})"});
  earlier.add("earlier", zeros(DType::u8, {3}));
  earlier.commit();
  {
    CheckpointWriter later(folder.path, {.config = "{}", .max_shard_bytes = 1, .replace = true});
    for (const char* tensor_name : {"a", "b", "c"}) later.add(tensor_name, zeros(DType::u8, {3}));
    std::filesystem::create_directories(folder.path / "model-00002-of-00003.safetensors/in the way");
    EXPECT_THAT([&] { later.commit(); }, ::testing::ThrowsMessage<SystemError>(::testing::HasSubstr("Cannot move")));
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path), {}), 3);
  const CheckpointReader reader(folder.path);
  EXPECT_THAT(reader.names(), ElementsAre("earlier"));
  EXPECT_EQ(reader.config(), R"({"earlier": 1})");
}

TEST_F(Checkpoints, AReplacementRespectsTheEarlierFiles) {
  namespace fs = std::filesystem;
  const auto replace = [&](const std::function<void()>& meanwhile) {
    CheckpointWriter writer(folder.path, {.config = "{}", .max_shard_bytes = 1, .replace = true});
    for (const char* tensor_name : {"a", "b"}) writer.add(tensor_name, zeros(DType::u8, {3}));
    meanwhile();
    writer.commit();
  };
  const fs::path shard = folder.path / "model-00001-of-00002.safetensors";
  replace([] {});
  fs::permissions(shard, fs::perms::owner_read);
  EXPECT_THAT([&] { replace([] {}); }, is_refused_with("read-only"));
  fs::permissions(shard, fs::perms::owner_write, fs::perm_options::add);
  replace([] {});
  EXPECT_EQ(fs::status(shard).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  for (const char* file : {"config.json", "model.safetensors"}) {
    const auto intrude = [&] { std::ofstream(folder.path / file) << "theirs"; };
    EXPECT_THAT([&] { replace(intrude); }, is_refused_with(file, "during the run"));
    EXPECT_EQ(io::MappedFile(folder.path / file).bytes(), "theirs");
  }
}

TEST_F(Checkpoints, NamesInDifferentShardsThatWouldBeJoinedAreRefused) {
  CheckpointWriter writer(folder.path, {.config = "{}", .max_shard_bytes = 1});
  for (const char* tensor_name : {"w_orig", "w_mask"}) writer.add(tensor_name, zeros(DType::u8, {3}));
  EXPECT_THAT([&] { writer.commit(); }, is_refused_with("'w_orig'", "would not load"));
}

TEST_F(Checkpoints, OnlyEightBitWeightsHaveScales) {
  CheckpointWriter writer(folder.path, {.config = "{}"});
  writer.add_packed("a.weight", sparse(DType::e4m3));
  writer.add("a.weight_scale", with_values(DType::bf16, {2, 1}, {2, 3}));
  writer.add("a.input_scale", with_values(DType::f16, {1}, {0.5}));
  writer.add("b.weight", sparse(DType::f16));
  writer.add("b.weight_scale", with_values(DType::f16, {1}, {2}));
  writer.commit();
  const CheckpointReader reader(folder.path);
  const LayerScales scales = reader.scales("a.weight").value_or(LayerScales());
  ASSERT_EQ(scales.weight.shape, Shape{2});
  EXPECT_EQ(scales.weight.as<float>()[1], 3);
  EXPECT_EQ(*scales.input.value_or(scales.weight).as<float>(), 0.5);
  EXPECT_FALSE(reader.scales("b.weight"));
}

TEST_F(Checkpoints, ThePiecesAreThoseThatTheWriterStores) {
  CheckpointWriter writer(folder.path, {.config = "{}", .metadata = {}});
  writer.add_packed("fc.weight", sparse(DType::f16));
  writer.add("fc.bias", zeros(DType::f16, {2}));
  writer.commit();

  Metadata metadata;
  EXPECT_EQ(packed_tensors("fc.weight", sparse(DType::f16), metadata).at("fc.weight").shape, Shape{0});
  record_checksum("fc.bias", zeros(DType::f16, {2}), metadata);
  EXPECT_EQ(metadata, io::read_safetensors(io::MappedFile(folder.path / "model.safetensors")).metadata);
  EXPECT_EQ(packed_config("{}"), io::MappedFile(folder.path / "config.json").bytes());
}

}  // namespace
}  // namespace sievemm::testing
