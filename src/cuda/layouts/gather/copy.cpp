#include "cuda/layouts/gather/copy.hpp"

#include "sievemm/memory.hpp"

namespace sievemm::gpu {

using kernels::gather::Carries;
using kernels::gather::Share;
using kernels::gather::Step;
using kernels::gather::Tile;

template <class Visit>
void GatherCopy::for_each_array(gather_packer::Packed& packed, const Visit& visit) const {
  auto* place = static_cast<char*>(memory_.get());
  const auto next = [&]<class Element>(std::vector<Element>& array) {
    const auto size = static_cast<std::int64_t>(array.size() * sizeof(Element));
    if (size == 0) return;
    visit(MutableTensorView{array.data(), DType::u8, {size}, cpu()},
          MutableTensorView{place, DType::u8, {size}, device_});
    place += size;
  };
  next(packed.steps);
  next(packed.shares);
  next(packed.tiles);
  next(packed.carries);
}

GatherCopy::GatherCopy(gather_packer::Packed packed, Device device, const Allocator& allocator, Stream stream)
    : device_(device),
      outline_(packed.outline),
      steps_(std::ssize(packed.steps)),
      shares_(std::ssize(packed.shares)),
      tiles_(std::ssize(packed.tiles)),
      bytes_(static_cast<std::int64_t>(steps_ * sizeof(Step) + shares_ * sizeof(Share) +
                                       tiles_ * (sizeof(Tile) + sizeof(Carries)))) {
  if (bytes_ == 0) return;
  memory_ = allocator(bytes_, device);
  for_each_array(packed, [&](const TensorView& host, const MutableTensorView& own) { copy(host, own, stream); });
}

GatherCopy GatherCopy::clone(const Allocator& allocator) const {
  GatherCopy twin = *this;
  if (bytes_ == 0) return twin;
  twin.memory_ = allocator(bytes_, device_);
  copy({memory_.get(), DType::u8, {bytes_}, device_}, {twin.memory_.get(), DType::u8, {bytes_}, device_});
  return twin;
}

void GatherCopy::pass_through(Archive& archive) {
  archive(outline_, steps_, shares_, tiles_, bytes_);
  std::shared_ptr<const void> memory = memory_;
  archive.block(memory, bytes_);
  memory_ = std::const_pointer_cast<void>(memory);
}

gather_packer::Packed GatherCopy::on_host(Stream stream) const {
  gather_packer::Packed packed{outline_, std::vector<Share>(shares_), std::vector<Tile>(tiles_),
                               std::vector<Step>(steps_), std::vector<Carries>(tiles_)};
  for_each_array(packed, [&](const MutableTensorView& host, const TensorView& own) { copy(own, host, stream); });
  return packed;
}

kernels::gather::Arguments GatherCopy::arguments(std::uint32_t parts) const {
  kernels::gather::Arguments arguments{};
  arguments.steps = static_cast<const Step*>(memory_.get());
  const auto* shares = reinterpret_cast<const Share*>(arguments.steps + steps_);
  arguments.shares = shares + outline_.first_share(parts);
  arguments.tiles = reinterpret_cast<const Tile*>(shares + shares_);
  arguments.carries = reinterpret_cast<const Carries*>(arguments.tiles + tiles_);
  arguments.parts = parts;
  return arguments;
}

}  // namespace sievemm::gpu
