// What one pass over a matrix tells the choice of a layout.
#pragma once

#include <cstdint>

#include "sievemm/matrix.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm {

inline constexpr int kSurveyTileRows = 64;

struct Survey {
  std::int64_t nonzeros = 0;
  std::int64_t violating_tiles = 0;  ///< those with a group that breaks the pattern
  std::int64_t strays = 0;           ///< the nonzeros that their groups have too many

  constexpr Survey& operator+=(Survey more) {
    return *this = {nonzeros + more.nonzeros, violating_tiles + more.violating_tiles, strays + more.strays};
  }

  friend constexpr bool operator==(Survey, Survey) = default;
};

/// In tiles of kSurveyTileRows by 32, 64 or 128 columns. It takes time in proportion to what is stored.
Survey survey_on_host(const Matrix& matrix, Pattern pattern, int tile_columns);

}  // namespace sievemm
