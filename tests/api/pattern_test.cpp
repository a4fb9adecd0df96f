// prune_into() on either device, and that a GPU prunes and checks exactly as the host does.
#include <algorithm>
#include <array>
#include <random>

#include "cuda/runtime/driver.hpp"
#include "sievemm/memory.hpp"
#include "sievemm/prune.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/examples.hpp"
#include "support/expect.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

constexpr std::array kPatterns = {Pattern::two_of_four, Pattern::one_of_two};
constexpr std::array kMethods = {PruneMethod::strip, PruneMethod::tile};
constexpr std::array kOneTypeOfEachWidth = {DType::e2m1, DType::e3m2, DType::s8, DType::f16, DType::f32, DType::f64};

/// Half are any bits at all. The others are few, so they tie: zero, the least value, Inf and NaN, of either sign.
Tensor awkward(DType dtype, const Shape& shape) {
  const ElementFormat& format = element_format(dtype);
  const std::uint64_t sign = format.sign_bit();
  const std::array<std::uint64_t, 5> few = {0, 0, 1, sign - (std::uint64_t{1} << format.fraction_bits), sign - 1};
  std::vector<std::uint64_t> bits(element_count(shape));
  std::mt19937_64 random(bits.size());
  for (std::uint64_t& element : bits) {
    element = random() % 2 == 0 ? random() & (sign - 1) : few[random() % few.size()];
    element |= random() & sign;
  }
  return with_bits(dtype, shape, bits);
}

std::vector<std::uint8_t> bytes_of(const TensorView& tensor) {
  const Tensor host = copy_to(tensor, cpu());
  return {host.as<std::uint8_t>(), host.as<std::uint8_t>() + byte_size(host.dtype, host.size())};
}

Shape numbers_of(const PatternCheck& result) {
  Shape numbers{group_size(result.pattern), result.groups, result.violations};
  for (const Violation& at : result.first) numbers.insert(numbers.end(), {at.row, at.column, at.width, at.nonzeros});
  return numbers;
}

void expect_same(const TensorView& host, const TensorView& gpu) {
  SCOPED_TRACE(std::string(name(host.dtype)) + " " + to_string(host.shape) + ", strides " + to_string(host.strides));
  for (const Pattern pattern : kPatterns) {
    EXPECT_EQ(numbers_of(check(gpu, pattern)), numbers_of(check(host, pattern)));
    for (const PruneMethod method : kMethods) {
      const Tensor pruned = prune(gpu, pattern, method);
      EXPECT_EQ(pruned.device, gpu.device);
      EXPECT_EQ(bytes_of(pruned), bytes_of(prune(host, pattern, method))) << name(pattern);
      EXPECT_TRUE(check(pruned, pattern).ok());
    }
  }
}

void expect_same(const Tensor& host) { expect_same(host, copy_to(host, cuda())); }

void expect_prunes_in_place(Device device) {
  for (const DType dtype : kOneTypeOfEachWidth) {
    const Tensor host = awkward(dtype, {37, 301});
    for (const PruneMethod method : kMethods) {
      const Tensor matrix = copy_to(host, device);
      prune_into(matrix, matrix, Pattern::two_of_four, method);
      EXPECT_EQ(bytes_of(matrix), bytes_of(prune(host, Pattern::two_of_four, method))) << name(dtype);
    }
  }
}

TEST(PruneInto, WorksInPlace) { expect_prunes_in_place(cpu()); }

TEST(PruneInto, RefusesAResultThatDoesNotFit) {
  const Tensor memory = zeros(DType::f16, {48});
  const auto at = [&](int first, Device device = cpu()) {
    return MutableTensorView(memory.as<std::uint16_t>() + first, DType::f16, {4, 4}, device);
  };
  const auto into = [](const TensorView& matrix, const MutableTensorView& result) {
    return [=] { prune_into(matrix, result, Pattern::two_of_four); };
  };
  EXPECT_THAT(into(at(16), zeros(DType::bf16, {4, 4})), is_refused_with("4x4 bf16", "4x4 f16"));
  EXPECT_THAT(into(at(16), zeros(DType::f16, {2, 8})), is_refused_with("2x8"));
  EXPECT_THAT(into(at(16), at(0, cuda())), is_refused_with("cuda:0"));
  EXPECT_THAT(into(at(16), at(0).transposed()), is_refused_with("row-major"));
  EXPECT_THAT(into(at(16).transposed(), at(16)), is_refused_with("overlaps"));
  for (const TensorView& matrix : {TensorView(at(16)), TensorView(at(31).data, DType::f16, {4, 4}, {-4, -1})}) {
    for (const int first : {1, 31}) EXPECT_THAT(into(matrix, at(first)), is_refused_with("overlaps"));
    for (const int first : {0, 32}) EXPECT_NO_THROW(into(matrix, at(first))());
  }
  const TensorView odd(memory.as<char>() + 1, DType::f16, {4, 4}, cuda());
  EXPECT_THAT([&] { check(odd); }, is_refused_with("multiples of 2 bytes"));
}

using GpuPattern = GpuTest;

TEST_F(GpuPattern, EveryType) {
  for (int code = 0; code <= static_cast<int>(DType::c64); ++code) {
    const auto dtype = static_cast<DType>(code);
    if (!is_numeric(dtype)) continue;
    expect_same(awkward(dtype, {36, 128}));
    expect_same(awkward(dtype, {19, 71}));
  }
}

TEST_F(GpuPattern, EdgeShapes) {
  for (const DType dtype : kOneTypeOfEachWidth) {
    for (const std::int64_t rows : {0, 1, 2, 5}) {
      for (const std::int64_t columns : {0, 1, 3, 4, 7, 16, 17}) expect_same(awkward(dtype, {rows, columns}));
    }
  }
}

TEST_F(GpuPattern, AnyStrides) {
  const std::vector<Shape> strides = {{48, 1}, {41, 1}, {1, 13}, {80, 2}, {0, 1}, {1, 0}, {-48, 1}, {-37, -1}};
  for (const DType dtype : kOneTypeOfEachWidth) {
    const Tensor host = awkward(dtype, {2048});
    const Tensor gpu = copy_to(host, cuda());
    for (const std::int64_t start : {byte_size(dtype, 1024), byte_size(dtype, 1025)}) {
      for (const Shape& steps : strides) {
        expect_same({host.as<char>() + start, dtype, {11, 37}, steps},
                    {gpu.as<char>() + start, dtype, {11, 37}, steps, cuda()});
      }
    }
  }
}

TEST_F(GpuPattern, WorksInPlace) { expect_prunes_in_place(cuda()); }

TEST_F(GpuPattern, ListsViolationsThatLieFarApart) {
  constexpr std::int64_t kRows = 2051;  // more pieces than a grid has threads
  constexpr std::int64_t kColumns = 4099;
  const Tensor host = prune(awkward(DType::f16, {kRows, kColumns}), Pattern::two_of_four);
  std::mt19937 random(kRows);
  for (std::int64_t row = kRows - 1; row > 0; row -= 157) {
    const std::int64_t column = row == kRows - 1 ? kColumns - 3 : static_cast<std::int64_t>(random() % 1024 * 4);
    std::fill_n(host.as<std::uint16_t>() + row * kColumns + column, 3, 1);
    EXPECT_EQ(numbers_of(check(copy_to(host, cuda()))), numbers_of(check(host)));
  }
  expect_same(host);
}

TEST_F(GpuPattern, FollowsItsStreamPastFourBillionElements) {
  constexpr std::int64_t kColumns = 1 << 14;
  constexpr std::int64_t kTop = 1 << 18;
  const gpu::DeviceScope scope(cuda());
  Stream stream = nullptr;
  gpu::check(gpu::driver().cuStreamCreate(&stream, gpu::cu::kStreamNonBlocking), "create a stream");
  const std::shared_ptr<void> owner(stream, gpu::driver().cuStreamDestroy);
  const Tensor tail = awkward(DType::e4m3, {3, kColumns});
  const Tensor matrix = empty(DType::e4m3, {kTop + 3, kColumns}, cuda());
  const MutableTensorView gpu_tail(matrix.as<char>() + kTop * kColumns, DType::e4m3, tail.shape, cuda());
  const auto fill_top = [&](unsigned char byte) {
    gpu::check(gpu::driver().cuMemsetD8Async(matrix.data, byte, kTop * kColumns, stream), "fill a matrix");
  };
  PatternCheck expected = check(tail);
  expected.groups += kTop * kColumns / 4;
  for (Violation& violation : expected.first) violation.row += kTop;
  for (const PruneMethod method : kMethods) {
    copy(tail, gpu_tail, stream);
    fill_top(0);
    EXPECT_EQ(numbers_of(check(matrix, Pattern::two_of_four, stream)), numbers_of(expected));
    fill_top(1);
    EXPECT_EQ(check(matrix, Pattern::one_of_two, stream).violations,
              kTop * kColumns / 2 + check(tail, Pattern::one_of_two).violations);
    prune_into(matrix, matrix, Pattern::two_of_four, method, stream);
    EXPECT_TRUE(check(matrix, Pattern::two_of_four, stream).ok());
    EXPECT_EQ(bytes_of(gpu_tail), bytes_of(prune(tail, Pattern::two_of_four, method)));
  }
}

}  // namespace
}  // namespace sievemm::testing
