#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "sievemm/prune.hpp"

namespace sievemm {

PruneScope parse_prune_scope(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "row") return PruneScope::row;
  if (word == "matrix") return PruneScope::matrix;
  refuse("'{}' is not a scope. Choose matrix or row.", text);
}

PruneMethod parse_prune_method(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "strip") return PruneMethod::strip;
  if (word == "tile") return PruneMethod::tile;
  refuse("'{}' is not a method. Choose strip or tile.", text);
}

}  // namespace sievemm
