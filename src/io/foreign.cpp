#include "io/foreign.hpp"

namespace sievemm::io {
namespace {

struct Convention {
  std::vector<std::string_view> suffixes;  ///< the first two identify it
  std::string_view refusal;
};

const std::vector<Convention>& conventions() {
  static const std::vector<Convention> known = {
      {{".bitmask", ".compressed", ".shape", ".row_offsets"},
       "It is in a bitmask format of compressed-tensors, which this version does not read, or is a packed matrix that "
       "lost its metadata. Decompress it with that package, or pack it again."},
      {{".columns", ".compressed", ".shape", ".row_offsets"},
       "It is a packed matrix whose file lost its metadata. Pack it again."},
  };
  return known;
}

}  // namespace

void mark_foreign_weights(Contents& contents) {
  for (const Convention& convention : conventions()) {
    for (const std::string& stem : stems_with(contents, convention.suffixes[0], convention.suffixes[1])) {
      for (const std::string_view suffix : convention.suffixes) contents.tensors.erase(stem + std::string(suffix));
      contents.tensors[stem] = [refusal = convention.refusal]() -> StoredTensor { refuse("{}", refusal); };
    }
  }
}

}  // namespace sievemm::io
