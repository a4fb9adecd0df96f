#include "cpu/gather/bands.hpp"

#include <omp.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>
#include <tuple>

#include "core/allocation.hpp"
#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "cpu/sums.hpp"
#include "sievemm/forms.hpp"
#include "sparsity/elements.hpp"

namespace sievemm::cpu_backend {
namespace {

/// A tall band needs less padding, but threads share out whole bands.
std::int64_t band_rows(std::int64_t rows) {
  constexpr std::int64_t kWantedBands = 32;
  return static_cast<std::int64_t>(std::bit_floor(std::clamp<std::uint64_t>(rows / kWantedBands, 64, 256)));
}

/// A narrow chunk of X stays in the L1 cache, but each group has its sums to load and store.
std::int64_t chunk_columns(std::int64_t rows, std::int64_t columns, std::int64_t nonzeros) {
  constexpr double kMinSteps = 24;
  const double gap = static_cast<double>(rows) * static_cast<double>(columns) / static_cast<double>(nonzeros + 1);
  return static_cast<std::int64_t>(
      std::bit_ceil(static_cast<unsigned>(std::clamp<double>(kMinSteps * gap, 128, 1 << 15))));
}

/// One row's nonzeros in one chunk, as entries of the CSR form.
struct Stretch {
  std::uint32_t chunk;
  std::uint16_t row;
  std::int64_t first;
  std::int64_t count;
};

class Packer {
 public:
  Packer(const CsrForm& csr, Bands& w) : csr_(csr), columns_(csr.columns.as<std::uint32_t>()), w_(w) {}

  Bands::Start measure(std::int64_t band) const {
    Bands::Start size;
    for_each_group(band, [&](std::span<const Stretch> /*rows*/, Range steps) {
      size = {size.groups + 1, size.steps + steps.size()};
    });
    return size;
  }

  template <class E>
  void fill(std::int64_t band) const {
    Bands::Start next = w_.starts[band];
    for (const Tensor* slots : {&w_.places, &w_.values}) {
      std::memset(slots->as<char>() + byte_size(slots->dtype, next.steps * kGroupRows), 0,
                  byte_size(slots->dtype, (w_.starts[band + 1].steps - next.steps) * kGroupRows));
    }
    for_each_group(band, [&](std::span<const Stretch> rows, Range steps) {
      RowGroup& group = w_.groups[next.groups++];
      group = {.rows = {}, .chunk = rows[0].chunk, .steps = static_cast<std::uint32_t>(steps.size())};
      group.rows.fill(w_.band_rows);
      for (std::int64_t lane = 0; lane < std::ssize(rows); ++lane) {
        const Stretch& row = rows[lane];
        group.rows[lane] = row.row;
        for (std::int64_t step = steps.first; step < std::min(steps.end, row.count); ++step) {
          const std::int64_t slot = (next.steps + step - steps.first) * kGroupRows + lane;
          w_.places.as<std::uint16_t>()[slot] = (columns_[row.first + step] & (w_.chunk_columns - 1)) + 1;
          E::store(w_.values.data, slot, E::load(csr_.values.data, row.first + step));
        }
      }
      next.steps += steps.size();
    });
  }

 private:
  std::int64_t entries_before(std::int64_t row) const {
    return row < w_.rows ? csr_.row_offsets.as<std::int64_t>()[row] : w_.nonzeros;
  }

  /// By chunk, and in a chunk the longest first.
  std::vector<Stretch> stretches_of(std::int64_t band) const {
    const int chunk_bits = std::countr_zero(static_cast<std::uint64_t>(w_.chunk_columns));
    const std::int64_t top = w_.rows_of(band).first;
    std::vector<Stretch> stretches;
    for (std::uint16_t row = 0; row < w_.rows_of(band).size(); ++row) {
      const std::int64_t end = entries_before(top + row + 1);
      for (std::int64_t entry = entries_before(top + row); entry < end;) {
        const Stretch start{columns_[entry] >> chunk_bits, row, entry, 0};
        while (entry < end && columns_[entry] >> chunk_bits == start.chunk) ++entry;
        stretches.emplace_back(start).count = entry - start.first;
      }
    }
    std::ranges::sort(stretches, {}, [](const Stretch& one) { return std::tuple(one.chunk, -one.count, one.row); });
    return stretches;
  }

  /// Calls `visit(rows, steps)`.
  template <class Visit>
  void for_each_group(std::int64_t band, const Visit& visit) const {
    const std::vector<Stretch> stretches = stretches_of(band);
    for (auto first = stretches.begin(); first != stretches.end();) {
      const auto end = std::find_if(first, first + std::min<std::int64_t>(kGroupRows, stretches.end() - first),
                                    [&](const Stretch& one) { return one.chunk != first->chunk; });
      for (std::int64_t step = 0; step < first->count; step += kExactTerms) {
        visit(std::span(first, end), Range{0, first->count}.piece(step, kExactTerms));
      }
      first = end;
    }
  }

  const CsrForm& csr_;
  const std::uint32_t* columns_;
  Bands& w_;
};

template <class E>
void expand_band(const Bands& w, std::int64_t band, void* dense) {
  const GatherRun run = w.run(w.starts[band], w.starts[band + 1].groups);
  const std::int64_t top = w.rows_of(band).first;
  std::memset(static_cast<char*>(dense) + byte_size(w.dtype(), top * w.columns), 0,
              byte_size(w.dtype(), w.rows_of(band).size() * w.columns));
  std::int64_t slot = 0;
  for (const RowGroup& group : run.groups) {
    for (const std::int64_t end = slot + std::int64_t{group.steps} * kGroupRows; slot < end; ++slot) {
      if (run.places[slot] == 0) continue;
      const std::int64_t column = group.chunk * w.chunk_columns + run.places[slot] - 1;
      E::store(dense, (top + group.rows[slot % kGroupRows]) * w.columns + column, E::load(run.values, slot));
    }
  }
}

std::int64_t bytes_of(DType dtype, std::int64_t bands, Bands::Start all) {
  const std::int64_t slots = all.steps * kGroupRows;
  return (bands + 1) * std::int64_t{sizeof(Bands::Start)} + all.groups * std::int64_t{sizeof(RowGroup)} +
         byte_size(DType::u16, slots) + byte_size(dtype, slots) + kValuePadding;
}

}  // namespace

std::int64_t Bands::bytes() const { return bytes_of(dtype(), count(), starts.back()); }

GatherRun Bands::run(Start first, std::int64_t end) const {
  return {.groups = std::span(groups).subspan(first.groups, end - first.groups),
          .chunk_places = chunk_columns + 1,
          .places = places.as<std::uint16_t>() + first.steps * kGroupRows,
          .values = values.as<char>() + byte_size(dtype(), first.steps * kGroupRows)};
}

std::int64_t band_bytes(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t nonzeros) {
  const std::int64_t bands = ceil_div(rows, band_rows(rows));
  if (nonzeros == 0) return bytes_of(dtype, bands, {});
  const std::int64_t chunks = ceil_div(columns, chunk_columns(rows, columns, nonzeros));
  const std::int64_t stretches = std::min(nonzeros, rows * chunks);
  // Each group is padded by half of the gap between its longest row and the next group's. In a band's part of a chunk,
  // those gaps add up to about five standard deviations.
  const double density = static_cast<double>(nonzeros) / static_cast<double>(rows) / static_cast<double>(columns);
  const double deviation = std::sqrt(static_cast<double>(nonzeros) / static_cast<double>(stretches) * (1 - density));
  const std::int64_t padding = std::llround(2.5 * deviation * static_cast<double>(std::min(nonzeros, bands * chunks)));
  return bytes_of(dtype, bands, {ceil_div(stretches, kGroupRows), nonzeros / kGroupRows + padding});
}

Bands pack_bands(const Matrix& matrix) {
  const Matrix rows = to_form(matrix, FormKind::csr);
  const auto& csr = std::get<CsrForm>(rows.form());
  Bands w;
  w.rows = matrix.rows();
  w.columns = matrix.columns();
  w.nonzeros = csr.values.size();
  w.band_rows = band_rows(w.rows);
  w.chunk_columns = chunk_columns(w.rows, w.columns, w.nonzeros);
  std::vector<std::int64_t> bands(ceil_div(w.rows, w.band_rows));
  std::iota(bands.begin(), bands.end(), 0);
  const int threads = w.nonzeros > kParallelWork ? omp_get_max_threads() : 1;

  const Packer packer(csr, w);
  w.starts.resize(bands.size() + 1);
  for_each_in_parallel(bands, threads, [&](std::int64_t band) { w.starts[band + 1] = packer.measure(band); });
  std::partial_sum(w.starts.begin(), w.starts.end(), w.starts.begin(), [](Bands::Start before, Bands::Start own) {
    return Bands::Start{before.groups + own.groups, before.steps + own.steps};
  });

  const std::int64_t slots = w.starts.back().steps * kGroupRows;
  w.groups.resize(w.starts.back().groups);
  w.places = uninitialized(DType::u16, {slots});
  w.values = uninitialized(matrix.dtype(), {slots + kValuePadding * 8 / bit_width(matrix.dtype())});
  std::memset(w.values.as<char>() + byte_size(w.dtype(), slots), 0, kValuePadding);
  with_elements(w.dtype(), [&]<class E>(E) {
    for_each_in_parallel(bands, threads, [&](std::int64_t band) { packer.fill<E>(band); });
  });
  return w;
}

void expand_bands(const Bands& w, void* dense) {
  with_elements(w.dtype(), [&]<class E>(E) {
#pragma omp parallel for num_threads(team_if(w.rows* w.columns > kParallelWork))
    for (std::int64_t band = 0; band < w.count(); ++band) expand_band<E>(w, band, dense);
  });
}

}  // namespace sievemm::cpu_backend
