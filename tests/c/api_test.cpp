// The C API, through the shared library.
#include <gmock/gmock.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <memory>
#include <thread>
#include <vector>

#include "sievemm/io.hpp"
#include "sievemm/memory.hpp"
#include "sievemm/sievemm.h"
#include "support/scratch_folder.hpp"

namespace sievemm::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <class Value>
struct Host {
  std::vector<Value> values;
  std::vector<std::int64_t> shape;
  sievemm_dtype dtype = std::is_same_v<Value, float> ? SIEVEMM_F32 : SIEVEMM_S32;
  sievemm_tensor tensor = {};

  operator const sievemm_tensor*() {
    tensor = {values.data(), dtype, SIEVEMM_CPU, static_cast<std::int32_t>(shape.size()), shape.data(), nullptr};
    return &tensor;
  }
};

using Floats = Host<float>;

template <class Struct>
Struct sized() {
  Struct zeroed{};
  zeroed.struct_size = sizeof zeroed;
  return zeroed;
}

void ok(sievemm_status status) { EXPECT_EQ(status, SIEVEMM_OK) << sievemm_last_error(); }

void refused(sievemm_status status, const char* reason) {
  EXPECT_EQ(status, SIEVEMM_BAD_INPUT);
  EXPECT_THAT(sievemm_last_error(), HasSubstr(reason));
}

template <class Handle, class Make, class... Arguments>
std::shared_ptr<Handle> made(void (*free)(Handle*), Make make, Arguments... arguments) {
  Handle* handle = nullptr;
  ok(make(arguments..., &handle));
  return {handle, free};
}

auto matrix_of(const sievemm_tensor* tensor) {
  return made(sievemm_matrix_free, sievemm_matrix_from_tensor, tensor, nullptr);
}
auto packed(const sievemm_matrix* matrix) { return made(sievemm_weight_free, sievemm_pack, matrix, nullptr, nullptr); }

std::vector<float> values_in(const sievemm_matrix* matrix, const std::vector<std::int64_t>& shape) {
  Floats read{std::vector<float>(element_count(shape)), shape};
  ok(sievemm_matrix_read(matrix, read));
  return read.values;
}

class CApi : public ::testing::Test {
 protected:
  Floats w{{1, 0, 2, 0, 0, -3, 0, 4}, {2, 4}};
  Floats x{{1, 1, 1, 1, 0, 1, 2, 0}, {2, 4}};
  Floats y{std::vector<float>(4), {2, 2}};
  std::shared_ptr<sievemm_matrix> matrix = matrix_of(w);
  std::shared_ptr<sievemm_weight> weight = packed(matrix.get());
};

TEST_F(CApi, EveryTermReachesTheProductAndTheVerifier) {
  Floats alpha{{2}, {}};
  Floats w_scale{{1, 3}, {2}};
  Floats x_scale{{1, -1}, {2}};
  Floats beta{{10}, {}};
  Floats out_scale{{0.5F}, {}};
  Floats c{{1, 2, 3, 4}, {2, 2}};
  Floats bias{{-20, 1}, {2}};
  const std::array<float, 2> clamp{-1, 20};
  const sievemm_run_options terms{sizeof terms, alpha,        w_scale,      x_scale, beta,    out_scale, c,
                                  bias,         clamp.data(), SIEVEMM_RELU, 0,       nullptr, 0,         nullptr};
  ok(sievemm_matmul(weight.get(), x, y, &terms, nullptr));
  EXPECT_THAT(y.values, ElementsAre(0, 13.5, 1, 20));

  auto result = sized<sievemm_verification>();
  ok(sievemm_verify(matrix.get(), x, y, &terms, nullptr, nullptr, &result));
  EXPECT_EQ(result.verdict, SIEVEMM_VERDICT_OK) << result.explanation;
  y.values[2] = 2;
  ok(sievemm_verify(matrix.get(), x, y, &terms, nullptr, nullptr, &result));
  EXPECT_EQ(std::tuple(result.verdict, result.wrong_elements, result.elements),
            std::tuple(SIEVEMM_VERDICT_WRONG, 1, 4));
}

TEST_F(CApi, APlanKeepsItsWeightAndFollowsStrides) {
  const auto plan = made(sievemm_plan_free, sievemm_plan_create, weight.get(), 2, nullptr);
  weight.reset();
  const std::array<std::int64_t, 2> column_major{1, 2};
  sievemm_tensor transposed = *static_cast<const sievemm_tensor*>(y);
  transposed.strides = column_major.data();
  ok(sievemm_plan_run(plan.get(), x, &transposed, nullptr, nullptr));
  EXPECT_THAT(y.values, ElementsAre(3, 4, 1, -3));
  const char* kernel = nullptr;
  ok(sievemm_plan_kernel(plan.get(), &kernel));
  EXPECT_STRNE(kernel, "");
}

TEST_F(CApi, AWeightLivesInTheCallersBuffer) {
  auto about = sized<sievemm_description>();
  ok(sievemm_weight_describe(weight.get(), &about));
  EXPECT_EQ(std::tuple(about.batch, about.rows, about.columns, about.nonzeros, about.dtype, about.device, about.layout),
            std::tuple(0, 2, 4, 4, SIEVEMM_F32, SIEVEMM_CPU, SIEVEMM_LAYOUT_TWO_OF_FOUR));
  const Tensor buffer = zeros(DType::u8, {about.buffer_bytes});
  ok(sievemm_weight_to_buffer(weight.get(), buffer.data, about.buffer_bytes, nullptr));
  weight = made(sievemm_weight_free, sievemm_weight_from_buffer, buffer.data, about.buffer_bytes, SIEVEMM_CPU, nullptr);
  ok(sievemm_matmul(weight.get(), x, y, nullptr, nullptr));
  EXPECT_THAT(y.values, ElementsAre(3, 1, 4, -3));
  EXPECT_EQ(values_in(made(sievemm_matrix_free, sievemm_unpack, weight.get(), nullptr).get(), w.shape), w.values);
  weight.reset();
}

TEST_F(CApi, PrunesAndChecksABatch) {
  Floats stack{{0, 0, 1, 2, 4, 1, 3, 2}, {2, 1, 4}};
  const auto batch = matrix_of(stack);
  auto found = sized<sievemm_pattern_check>();
  ok(sievemm_check(batch.get(), SIEVEMM_TWO_OF_FOUR, nullptr, &found));
  EXPECT_EQ(std::tuple(found.groups, found.violations, found.matrix), std::tuple(2, 1, 1));
  auto how = sized<sievemm_prune_options>();
  how.pattern = SIEVEMM_TWO_OF_FOUR;
  ok(sievemm_prune(batch.get(), &how, stack, nullptr));
  EXPECT_THAT(stack.values, ElementsAre(0, 0, 1, 2, 4, 0, 3, 0));
  how.sparsity = 0.75;
  refused(sievemm_prune(batch.get(), &how, stack, nullptr), "one kind or the other");
  how.pattern = 0;
  ok(sievemm_prune(batch.get(), &how, stack, nullptr));
  EXPECT_THAT(stack.values, ElementsAre(0, 0, 0, 2, 4, 0, 0, 0));
}

TEST_F(CApi, TakesCodesAndMakesThem) {
  Host<std::int8_t> values{{1, 0, 2, 0, 0, -3, 0, 4}, {2, 4}, SIEVEMM_S8};
  Floats scales{{2, 0.5F}, {2, 1}};
  const sievemm_codes codes{
      sizeof codes, 2,       4,       0, SIEVEMM_F32, SIEVEMM_FORMAT_INT8, 1, SIEVEMM_WHOLE, values, scales,
      nullptr,      nullptr, nullptr, 0};
  ok(sievemm_matmul(packed(made(sievemm_matrix_free, sievemm_matrix_from_codes, &codes).get()).get(), x, y, nullptr,
                    nullptr));
  EXPECT_THAT(y.values, ElementsAre(6, 0.5, 8, -1.5));

  const sievemm_quantization how{sizeof how, SIEVEMM_FORMAT_INT8, 0, 0, 0};
  const auto rounded = made(sievemm_matrix_free, sievemm_quantize, matrix.get(), &how);
  auto about = sized<sievemm_description>();
  ok(sievemm_matrix_describe(rounded.get(), &about));
  EXPECT_EQ(about.format, SIEVEMM_FORMAT_INT8);
  EXPECT_THAT(values_in(rounded.get(), w.shape), ::testing::Pointwise(::testing::FloatNear(0.02F), w.values));
}

TEST_F(CApi, RunsGroupsAndALayerOfExperts) {
  Floats gate_up{{1, 0, 0, 1, 2, 0, 0, 3}, {2, 2, 2}};
  Floats down{{1, 2, 3, 4}, {2, 2, 1}};
  Floats tokens{{1, 2, 3, 4}, {2, 2}};
  Host<std::int32_t> ends{{1, 2}, {2}};
  const auto first = packed(matrix_of(gate_up).get());
  ok(sievemm_grouped_matmul(first.get(), tokens, ends, y, nullptr, nullptr));
  EXPECT_THAT(y.values, ElementsAre(1, 2, 6, 12));

  const std::int32_t relu = SIEVEMM_RELU;
  const sievemm_experts_options options{sizeof options, &relu, nullptr, nullptr, nullptr};
  const auto layer =
      made(sievemm_experts_free, sievemm_experts_create, first.get(), packed(matrix_of(down).get()).get(), &options);
  Host<std::int32_t> ids{{1, 0}, {2, 1}};
  Floats shares{{0.5F, 2}, {2, 1}};
  ok(sievemm_experts_run(layer.get(), tokens, ids, shares, y, nullptr, 0, nullptr));
  EXPECT_THAT(y.values, ElementsAre(18, 24, 24, 48));
}

TEST_F(CApi, SavesAndReadsFiles) {
  const ScratchFolder folder("c");
  std::filesystem::create_directory(folder.path);
  const std::string path = folder.path / "layers.safetensors";
  Floats stack{w.values, {2, 1, 4}};
  const auto batch = matrix_of(stack);
  const auto codes = made(sievemm_matrix_free, sievemm_quantize, batch.get(), nullptr);
  const std::array names{"w", "batch", "codes"};
  const std::array<const sievemm_matrix*, 3> matrices{matrix.get(), batch.get(), codes.get()};
  ok(sievemm_save(path.c_str(), 3, names.data(), matrices.data()));

  const auto file = made(sievemm_file_free, sievemm_file_open, path.c_str());
  const char* const* listed = nullptr;
  std::size_t count = 0;
  ok(sievemm_file_names(file.get(), &listed, &count));
  EXPECT_THAT(std::vector<std::string>(listed, listed + count), ElementsAre("batch", "codes", "w"));
  const auto read = [&](const char* name) { return made(sievemm_matrix_free, sievemm_file_read, file.get(), name); };
  EXPECT_EQ(values_in(read("w").get(), w.shape), w.values);
  EXPECT_EQ(values_in(read("batch").get(), stack.shape), w.values);
  EXPECT_EQ(values_in(read("codes").get(), stack.shape), values_in(codes.get(), stack.shape));
}

TEST_F(CApi, NeverDropsTheScaleOfACheckpointsWeight) {
  const ScratchFolder folder("c");
  std::filesystem::create_directory(folder.path);
  const std::string path = folder.path / "model.safetensors";
  std::ofstream(folder.path / "config.json") << R"({"model_type": "llama"})";
  FileWriter writer(path);
  writer.add("layer.weight", zeros(DType::e4m3, {2, 4}));
  writer.add("layer.weight_scale", convert({x.values.data(), DType::f32, {2, 1}}, DType::f32));
  writer.commit();
  sievemm_matrix* read = nullptr;
  refused(sievemm_file_read(made(sievemm_file_free, sievemm_file_open, path.c_str()).get(), "layer.weight", &read),
          "scale");
}

TEST_F(CApi, AStructOfAnotherVersionWorksUnlessItSetsAnUnknownField) {
  auto older = sized<sievemm_run_options>();
  older.struct_size = offsetof(sievemm_run_options, activation);
  older.activation = SIEVEMM_RELU;  // not part of it
  ok(sievemm_matmul(weight.get(), x, y, &older, nullptr));
  EXPECT_EQ(y.values[3], -3);

  struct {
    sievemm_run_options known;
    std::int64_t added;
  } newer{};
  refused(sievemm_matmul(weight.get(), x, y, &newer.known, nullptr), "struct_size of 0");
  newer.known.struct_size = sizeof newer;
  ok(sievemm_matmul(weight.get(), x, y, &newer.known, nullptr));
  newer.added = 1;
  refused(sievemm_matmul(weight.get(), x, y, &newer.known, nullptr), "use a later library");

  sievemm_description short_one{};
  short_one.struct_size = offsetof(sievemm_description, columns);
  ok(sievemm_matrix_describe(matrix.get(), &short_one));
  EXPECT_EQ(std::pair(short_one.rows, short_one.columns), std::pair(2L, 0L));
}

TEST_F(CApi, PacksIntoABareBufferAndRunsFromIt) {
  auto bare = sized<sievemm_bare_weight>();
  bare.rows = 2;
  bare.columns = 4;
  bare.dtype = SIEVEMM_F32;
  bare.device = SIEVEMM_CUDA(0);
  bare.precision = SIEVEMM_PRECISION_TF32;
  std::int64_t bytes = 0;
  ok(sievemm_bare_bytes(&bare, &bytes));
  EXPECT_EQ(bytes, 256 + 512);
  if (sievemm_check_device(bare.device) != SIEVEMM_OK) return;

  std::vector<Tensor> memory;
  const auto on_gpu = [&](const sievemm_tensor* original, std::int64_t size) {
    sievemm_tensor moved = *original;
    moved.data = memory.emplace_back(copy_to({original->data, DType::u8, {size}}, cuda())).data;
    moved.device = bare.device;
    return moved;
  };
  Host<std::uint8_t> room{std::vector<std::uint8_t>(bytes), {bytes}, SIEVEMM_U8};
  const sievemm_tensor buffer = on_gpu(room, bytes);
  const sievemm_tensor gpu_w = on_gpu(w, 32);
  const sievemm_tensor gpu_x = on_gpu(x, 32);
  const sievemm_tensor gpu_y = on_gpu(y, 16);
  ok(sievemm_pack_bare(&gpu_w, &buffer, nullptr));
  auto options = sized<sievemm_run_options>();
  options.bare = &buffer;
  const auto plan = made(sievemm_plan_free, sievemm_plan_create_bare, &bare, 2, nullptr);
  ok(sievemm_plan_run(plan.get(), &gpu_x, &gpu_y, &options, nullptr));
  copy(memory.back(), {y.values.data(), DType::u8, {16}});
  EXPECT_THAT(y.values, ElementsAre(3, 1, 4, -3));
}

TEST_F(CApi, AFailureIsAStatusAndItsThreadsOwnMessage) {
  refused(sievemm_matmul(weight.get(), y, y, nullptr, nullptr), "sievemm_matmul: X is 2x2 and W is 2x4");
  refused(sievemm_matmul(nullptr, x, y, nullptr, nullptr), "The weight is null");
  refused(sievemm_pack(matrix.get(), nullptr, nullptr, nullptr), "The place for the result is null");
  x.dtype = 0;
  refused(sievemm_matmul(weight.get(), x, y, nullptr, nullptr), "X: Its dtype is 0");
  std::jthread([] {
    EXPECT_STREQ(sievemm_last_error(), "");
    EXPECT_EQ(sievemm_check_device(SIEVEMM_CUDA(1000)), SIEVEMM_SYSTEM_FAILURE);
  }).join();
  EXPECT_THAT(sievemm_last_error(), HasSubstr("Its dtype is 0"));
  EXPECT_THAT(y.values, ::testing::Each(0));
}

}  // namespace
}  // namespace sievemm::testing
