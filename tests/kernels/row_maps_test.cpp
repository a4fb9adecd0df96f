#include <gtest/gtest.h>

#include "cuda/device/arguments.hpp"

namespace sievemm::kernels {
namespace {

TEST(RowMaps, OnlyTheRowsBeforeTheEndArePresent) {
  const RowMaps maps{.whole = {}, .rest = {}, .rows = 130};
  EXPECT_EQ(maps.present(64, 64), 64U);
  EXPECT_EQ(maps.present(128, 64), 2U);
  EXPECT_EQ(maps.present(130, 64), 0U);
  EXPECT_EQ(maps.present(192, 64), 0U);
}

TEST(RowMaps, OnlyABoxThatWouldPassTheEndIsTheRest) {
  const RowMaps maps{.whole = {}, .rest = {}, .rows = 128};
  EXPECT_EQ(&maps.box_at(64, 64), &maps.whole);
  EXPECT_EQ(&maps.box_at(96, 96), &maps.rest);
}

}  // namespace
}  // namespace sievemm::kernels
