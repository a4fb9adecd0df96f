// Matrices, and what is done to them before they are packed: pruning, checking and quantising.
#include "boundary.hpp"

using namespace sievemm;
using namespace sievemm::c;

namespace {

WeightFormat format_named(std::int32_t format) {
  return format == 0 ? WeightFormat::int4 : enumerator(format, SIEVEMM_FORMAT_INT4, WeightFormat::nvfp4, "The format");
}

Group group_of(std::int64_t rows, std::int64_t columns) {
  if (rows < SIEVEMM_WHOLE || columns < SIEVEMM_WHOLE || columns == 0) {
    refuse("The group is {} rows by {} columns. Give each a count, or SIEVEMM_WHOLE.", rows, columns);
  }
  const auto side = [](std::int64_t count) {
    return count == SIEVEMM_WHOLE ? Group::kAll : std::max<std::int64_t>(count, 1);
  };
  return {side(rows), side(columns)};
}

Pattern pattern_named(std::int32_t pattern) {
  return enumerator(pattern, SIEVEMM_TWO_OF_FOUR, Pattern::one_of_two, "The pattern");
}

/// The part of `whole` that belongs to each matrix.
std::vector<MutableTensorView> parts_for(const sievemm_matrix& held, const MutableTensorView& whole) {
  const Matrix& first = held.matrices.front();
  Shape shape{first.rows(), first.columns()};
  const std::int64_t bits = element_count(shape) * bit_width(whole.dtype);
  if (held.is_batch) shape.insert(shape.begin(), std::ssize(held.matrices));
  if (whole.shape != shape || !whole.contiguous() || (held.is_batch && bits % 8 != 0)) {
    refuse("The result is {}, but it must be {} without gaps, and each matrix must start at a whole byte.",
           to_string(whole.shape), to_string(shape));
  }
  std::vector<MutableTensorView> parts;
  parts.reserve(held.matrices.size());
  for (std::int64_t i = 0; i < std::ssize(held.matrices); ++i) {
    parts.emplace_back(whole.as<char>() + i * bits / 8, whole.dtype, Shape{first.rows(), first.columns()},
                       whole.device);
  }
  return parts;
}

}  // namespace

sievemm_status sievemm_matrix_from_tensor(const sievemm_tensor* tensor, void* stream, sievemm_matrix** matrix) {
  return guarded(__func__, [&] {
    create(matrix, [&] { return held_matrices(ConstTensor(view_of(tensor, "The tensor")), stream); });
  });
}

sievemm_status sievemm_matrix_from_codes(const sievemm_codes* codes, sievemm_matrix** matrix) {
  return guarded(__func__, [&] {
    const sievemm_codes given = read(&required(codes, "sievemm_codes"), "sievemm_codes");
    QuantizedForm form{.format = format_named(given.format),
                       .group = group_of(given.group_rows, given.group_columns),
                       .dtype = dtype_of(given.dtype, "The dtype"),
                       .values = ConstTensor(view_of(given.values, "values")),
                       .scales = ConstTensor(view_of(given.scales, "scales")),
                       .zero_points = optional_tensor(given.zero_points, "zero_points"),
                       .group_index = optional_tensor(given.group_index, "group_index"),
                       .matrix_scales = optional_tensor(given.matrix_scales, "matrix_scales"),
                       .divides = given.divides != 0,
                       .batch = given.batch != 0 ? std::optional(given.batch) : std::nullopt};
    const std::int64_t rows = element_count({form.batch.value_or(1), given.rows});
    create(matrix, [&] { return held_matrices(Matrix(rows, given.columns, std::move(form))); });
  });
}

sievemm_status sievemm_quantize(const sievemm_matrix* matrix, const sievemm_quantization* how,
                                sievemm_matrix** quantized) {
  return guarded(__func__, [&] {
    const sievemm_quantization given = read(how, "sievemm_quantization");
    QuantizeOptions options{.format = format_named(given.format), .zero_points = given.zero_points != 0};
    if (given.group_rows != 0 || given.group_columns != 0)
      options.group = group_of(given.group_rows, given.group_columns);
    create(quantized, [&] {
      sievemm_matrix result = required(matrix, "The matrix");
      for (Matrix& one : result.matrices) one = quantize(one, options);
      return result;
    });
  });
}

sievemm_status sievemm_matrix_describe(const sievemm_matrix* matrix, sievemm_description* description) {
  return guarded(__func__, [&] {
    const auto& [matrices, is_batch] = required(matrix, "The matrix");
    const Matrix& first = matrices.front();
    const std::int64_t batch = is_batch ? std::ssize(matrices) : 0;
    write(description, [&] {
      return description_of(batch, first.rows(), first.columns(), first.dtype(), first.device(), format_of(first));
    });
  });
}

sievemm_status sievemm_matrix_read(const sievemm_matrix* matrix, const sievemm_tensor* values) {
  return guarded(__func__, [&] {
    const std::vector<MutableTensorView> parts = parts_for(required(matrix, "The matrix"), view_of(values, "values"));
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Matrix& one = matrix->matrices[i];
      copy(is_quantized(one) ? dequantize(one, parts[i].dtype) : convert(to_dense(one), parts[i].dtype), parts[i]);
    }
  });
}

void sievemm_matrix_free(sievemm_matrix* matrix) { delete matrix; }

sievemm_status sievemm_prune(const sievemm_matrix* matrix, const sievemm_prune_options* options,
                             const sievemm_tensor* result, void* stream) {
  return guarded(__func__, [&] {
    const sievemm_prune_options given = read(&required(options, "sievemm_prune_options"), "sievemm_prune_options");
    if (given.pattern != 0 ? given.sparsity != 0 || given.per_row != 0 : given.by_tiles != 0) {
      refuse("sparsity and per_row don't go with a pattern, and by_tiles needs one. Give one kind or the other.");
    }
    const std::vector<MutableTensorView> parts =
        parts_for(required(matrix, "The matrix"), view_of(result, "The result"));
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Matrix& one = matrix->matrices[i];
      if (given.pattern != 0) {
        const PruneMethod method = given.by_tiles != 0 ? PruneMethod::tile : PruneMethod::strip;
        prune_into(one, parts[i], pattern_named(given.pattern), method, stream);
      } else {
        copy(prune(one, {given.sparsity, given.per_row != 0 ? PruneScope::row : PruneScope::matrix}), parts[i], stream);
      }
    }
  });
}

sievemm_status sievemm_check(const sievemm_matrix* matrix, int32_t pattern, void* stream,
                             sievemm_pattern_check* result) {
  return guarded(__func__, [&] {
    write(result, [&] {
      sievemm_pattern_check all{};
      for (std::int64_t index = 0; const Matrix& one : required(matrix, "The matrix").matrices) {
        const PatternCheck own = check(one, pattern_named(pattern), stream);
        if (all.violations == 0 && !own.ok()) {
          all.matrix = index;
          all.row = own.first.front().row;
          all.column = own.first.front().column;
        }
        all.groups += own.groups;
        all.violations += own.violations;
        ++index;
      }
      return all;
    });
  });
}
