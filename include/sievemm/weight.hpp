#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sievemm/layout.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/memory.hpp"

namespace sievemm {

/// A shortcut that trades accuracy for speed on a GPU. The CPU takes none.
enum class Precision : std::uint8_t {
  standard,
  tf32,               ///< f32 operands lose all but 10 bits of their fraction
  fast_accumulation,  ///< fp8 sums stay in the tensor cores, which keep fewer bits than f32
};

/// The spelling of `--layout` and of JSON reports.
std::string_view name(Layout layout);
Layout parse_layout(std::string_view text);

struct WeightOptions {
  std::optional<Device> device = {};  ///< by default, where the matrix is
  Layout layout = Layout::automatic;
  Precision precision = Precision::standard;
  /// The token counts that it is expected to run with, for Layout::automatic and gather. Any other still works. Without
  /// them the choice is for decoding, as far as that does not make long prompts slow.
  std::vector<std::int64_t> tokens = {};
  Allocator allocator = {};  ///< for GPU memory; by default the driver's
  Stream stream = nullptr;   ///< packing follows the work queued here
};

/// The matrices of a 3-D tensor, or a 2-D tensor as the only one. They share its memory, but for those that start
/// inside a byte, which are copied to the host.
std::vector<Matrix> matrices_of(const ConstTensor& tensor, Stream stream = nullptr);

/// A matrix W[m,k] or a batch of them, packed once for one device. It is immutable, and serves any number of threads
/// and streams at once. Copies share the memory. Unless it is in_place(), it holds no reference to its source.
///
/// It may be destroyed while its runs are still queued, on any stream and with any allocator: if it has run, the last
/// of its copies and Plans waits for the GPU before the memory goes back.
class Weight {
 public:
  /// Returns when packing is complete.
  explicit Weight(const Matrix& matrix, const WeightOptions& options = {});
  /// One or more matrices of one shape and type. They get one layout.
  explicit Weight(std::span<const Matrix> batch, const WeightOptions& options = {});
  /// A matrix [m, k], or a batch [batch, m, k].
  template <class Void>
  explicit Weight(const BasicView<Void>& tensor, const WeightOptions& options = {})
      : Weight(from_tensor(ConstTensor(tensor), options)) {}
  template <class Void>
  explicit Weight(const Owning<Void>& tensor, const WeightOptions& options = {})
      : Weight(from_tensor(tensor, options)) {}

  /// How many matrices it has; empty unless it was made from a batch.
  std::optional<std::int64_t> batch() const;
  std::int64_t rows() const;
  std::int64_t columns() const;
  /// Counted when it was made, so it does not follow changes to weights in place. No product depends on it.
  std::int64_t nonzeros() const;
  /// That of its source. X has operand_type() of it.
  DType dtype() const;
  Device device() const;
  /// Never automatic. The first of layouts(); Plan::layout() tells which one runs.
  Layout layout() const;
  /// One, unless Layout::automatic found it so sparse that it holds gather for few tokens, then another for many.
  std::vector<Layout> layouts() const;
  Precision precision() const;
  /// All the memory that its weights take on its device. In place, that is the source's, and it has allocated none.
  std::int64_t bytes() const;
  /// The part of that in one layout, which is what a run in that layout reads. 0 unless it is one of layouts().
  std::int64_t bytes(Layout layout) const;

  /// Whether runs read the source's own memory. They do if Layout::dense was named, the source is on the Weight's GPU
  /// in a type that needs no widening, and every row is contiguous and starts at a multiple of 16 bytes. Then
  /// - the memory must outlive the Weight and its Plans. A Tensor with an owner is kept alive, but a view is the
  ///   caller's to keep;
  /// - a run sees every change that was queued before it in its stream, and nothing may write W while it runs. A Y that
  ///   overlaps W is refused.
  /// Any other source is copied, on the CPU always, and later changes to it have no effect.
  bool in_place() const;

  /// An equal Weight in memory of its own: never in place.
  Weight clone() const;
  /// Its source's values, shape and type, with +0 for every zero, in row-major memory on its device, from its
  /// allocator. Returns when they are written.
  Tensor unpack(Stream stream = nullptr) const;

  /// Empty unless its source was quantised. unpack() then rounds the real values to dtype().
  std::optional<WeightFormat> format() const;
  /// That source again, with every bit; of a batch, as a stack. Throws InputError unless it has a format().
  Matrix unpack_quantized() const;

  /// The size of the buffer that to_buffer() fills: a little more than bytes().
  std::int64_t buffer_bytes() const;
  /// Writes all of it as plain bytes, into u8 [buffer_bytes()] on its device. Returns when they are written. They may
  /// be copied, but they are no file format: only the same version reads them, on the same kind of device.
  void to_buffer(const MutableTensorView& buffer, Stream stream = nullptr) const;
  /// The Weight that such bytes hold, after the work queued on `options.stream`. It copies no weights, and its runs
  /// read the buffer, which must be aligned to 64 bytes, stay unchanged, and outlive it unless it has an owner. Of the
  /// other options only the allocator counts.
  static Weight from_buffer(const ConstTensor& buffer, const WeightOptions& options = {});

 private:
  friend class Plan;
  friend struct PlanCache;
  friend class GroupedProduct;
  struct State;
  explicit Weight(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  static Weight from_tensor(const ConstTensor& tensor, WeightOptions options);

  std::shared_ptr<const State> state_;
};

/// The type that weights are multiplied in: their own, or after an exact widening e4m3 for e2m1, e2m3 and e3m2, and
/// bf16 for the fnuz types.
DType operand_type(DType weights);

/// The types that Y can have with such weights, the usual one first. Empty for a type that has no product.
std::span<const DType> output_types(DType weights);

/// Why `device` can multiply no weights of `dtype` in this way, with a remedy; empty if it can multiply some.
std::string why_unsupported(Device device, DType dtype, Layout layout = Layout::automatic,
                            Precision precision = Precision::standard);

}  // namespace sievemm
