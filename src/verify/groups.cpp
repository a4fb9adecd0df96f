#include "verify/groups.hpp"

#include "api/grouped.hpp"
#include "core/fail.hpp"
#include "core/placement.hpp"
#include "core/view.hpp"

namespace sievemm {
namespace {

bool has_several(const std::optional<TensorView>& term) { return term && term->size() != 1; }

/// Its first dimension is cut.
void require_cuttable(const TensorView& view, int rank, std::int64_t size, std::string_view what,
                      std::string_view along) {
  require_well_formed(view, what);
  if (view.rank() != rank || view.shape[0] != size) {
    refuse("{} is {}, but in a grouped product it must be a {} whose first size is {}, the number of {}.", what,
           to_string(view.shape), rank == 1 ? "vector" : "matrix", size, along);
  }
  if (bit_width(view.dtype) < 8) refuse("{} is {}, which no product takes. Convert it.", what, name(view.dtype));
}

}  // namespace

GroupCutter::GroupCutter(std::int64_t matrices, const TensorView& x, const TensorView& ends, const TensorView& y,
                         const RunOptions& options, Stream stream)
    : options_(options) {
  if (x.rank() != 2) {
    refuse("X is {}, but a grouped product takes [tokens, k], sorted by matrix. Reshape it.", to_string(x.shape));
  }
  const std::int64_t tokens = x.shape[0];
  require_cuttable(x, 2, tokens, "X", "tokens");
  require_cuttable(y, 2, tokens, "Y", "tokens");
  if (options.c) require_cuttable(*options.c, 2, tokens, "C", "tokens");
  if (has_several(options.x_scale.tensor)) require_cuttable(*options.x_scale.tensor, 1, tokens, "x_scale", "tokens");
  for (const auto& [term, what] :
       {std::pair(&options.w_scale.tensor, "w_scale"), {&options.beta.tensor, "beta"}, {&options.bias, "The bias"}}) {
    if (has_several(*term) && (*term)->rank() > 1) require_cuttable(**term, 2, matrices, what, "W's matrices");
  }
  check_ends(ends, matrices);
  ends_ = read_ends(ends, tokens, stream);
}

std::int64_t GroupCutter::bytes_before(const TensorView& view, std::int64_t index) {
  return view.size() > 0 ? index * view.strides[0] * byte_size(view.dtype, 1) : 0;
}

RunOptions GroupCutter::terms(std::int64_t matrix) const {
  RunOptions own = options_;
  for (std::optional<TensorView>* term : {&own.w_scale.tensor, &own.beta.tensor, &own.bias}) {
    if (!has_several(*term) || (*term)->rank() != 2) continue;
    const TensorView all = **term;
    term->emplace(all.as<char>() + bytes_before(all, matrix), all.dtype, Shape{all.shape[1]}, Shape{all.strides[1]},
                  all.device);
  }
  if (own.c) own.c = cut(*own.c, matrix);
  if (has_several(own.x_scale.tensor)) own.x_scale = cut(*own.x_scale.tensor, matrix);
  return own;
}

}  // namespace sievemm
