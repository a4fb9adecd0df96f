#include "selection.hpp"

#include "descriptors.hpp"

namespace sievemm::sparse_lt {
namespace {

int& value_of(const Opaque* selection, int attribute) {
  auto& values = object_in<Selection>(selection).values;
  if (attribute < 0 || attribute >= std::ssize(values))
    refuse("{} is not a cusparseLtMatmulAlgAttribute_t.", attribute);
  return values[attribute];
}

bool can_be_set(int attribute, int value) {
  switch (attribute) {
    case kConfigId: return value >= 0 && value < Selection::kConfigs;
    case kSearchIterations: return true;
    case kSplitK: return value > 0 || value == -1;
    case kSplitKMode: return value >= kInOneKernel && value <= kStreamK;
    case kSplitKBuffers: return value >= 0;
    default: return false;
  }
}

}  // namespace

Status cusparseLtMatmulAlgSelectionInit(const Opaque* handle, Opaque* selection, const Opaque* matmul, int algorithm) {
  return call(__func__, handle, [&] {
    object_in<ProductDescriptor>(matmul).refuse_scales();
    if (algorithm != kDefaultAlgorithm) refuse("{} is not a cusparseLtMatmulAlg_t.", algorithm);
    set_up(selection, Selection{});
  });
}

Status cusparseLtMatmulAlgSelectionDestroy(const Opaque* selection) { return destroy<Selection>(__func__, selection); }

Status cusparseLtMatmulAlgSetAttribute(const Opaque* handle, Opaque* selection, int attribute, const void* data,
                                       std::size_t bytes) {
  return call(__func__, handle, [&] {
    int& kept = value_of(selection, attribute);
    int value = 0;
    read_attribute(value, data, bytes);
    if (!can_be_set(attribute, value)) refuse("The algorithm's attribute {} can't be set to {}.", attribute, value);
    kept = value;
  });
}

Status cusparseLtMatmulAlgGetAttribute(const Opaque* handle, const Opaque* selection, int attribute, void* data,
                                       std::size_t bytes) {
  return call(__func__, handle, [&] { write_attribute(value_of(selection, attribute), data, bytes); });
}

}  // namespace sievemm::sparse_lt
