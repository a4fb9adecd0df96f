#include "io/formats/packed.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/checksum.hpp"
#include "core/numbers.hpp"
#include "sievemm/statistics.hpp"
#include "sparsity/elements.hpp"

namespace sievemm::io {
namespace {

constexpr std::string_view kOwnKeys = "sievemm.";
constexpr const char* kVersionKey = "sievemm.format_version";
constexpr std::string_view kFormKeys = "sievemm.form.";
constexpr std::string_view kChecksumKeys = "sievemm.checksum.";
constexpr std::string_view kPackedRemedy = "The file is damaged: copy or pack it again.";

// The tensors of a sparse matrix, in the order of every list of them here.
constexpr std::size_t kShape = 0;
constexpr std::size_t kRowOffsets = 1;
constexpr std::size_t kPattern = 2;  // the bitmask, or the columns
constexpr std::size_t kValues = 3;
constexpr std::size_t kParts = 4;

std::array<std::string, kParts> part_names(std::string_view matrix_name, FormKind form) {
  const std::string prefix = layer_of(matrix_name);
  return {prefix + ".shape", prefix + ".row_offsets", prefix + (form == FormKind::csr ? ".columns" : ".bitmask"),
          prefix + ".compressed"};
}

/// The least count from `count` up that fills whole bytes.
std::int64_t padded_count(DType dtype, std::int64_t count) {
  return round_up(count, 8 / std::gcd(8, bit_width(dtype)));
}

/// The type and the shape are part of it, since damage to the header changes a weight as surely as damage to the data.
std::string checksum_entry(DType dtype, const Shape& shape, std::uint64_t sum) {
  return fmt::format("{} {} {:016x}", name(dtype), to_string(shape), sum);
}

struct CheckedTensor {
  std::string name;
  ConstTensor tensor;
  std::string recorded;

  ConstTensor read() const {
    const ConstTensor in_use = leased(tensor);
    const std::string_view bytes = bytes_of(in_use);
    const std::string found = checksum_entry(tensor.dtype, tensor.shape, checksum(bytes.data(), bytes.size()));
    if (found != recorded) {
      refuse("The checksum of '{}' is {}, but the file records {}. {}", name, found, excerpt(recorded), kPackedRemedy);
    }
    return aligned(in_use);
  }
};

ConstTensor without_padding(ConstTensor values, std::int64_t count) {
  if (values.shape == Shape{padded_count(values.dtype, count)}) values.shape = {count};
  return values;
}

Shape read_shape(const CheckedTensor& part) {
  const ConstTensor shape = part.read();
  if (shape.dtype != DType::s64 || (shape.shape != Shape{2} && shape.shape != Shape{3}))
    refuse("'{}' must be two I64, or three for a stack. {}", part.name, kPackedRemedy);
  return {shape.as<std::int64_t>(), shape.as<std::int64_t>() + shape.size()};
}

Matrix read_matrix(FormKind form, const std::vector<CheckedTensor>& parts, std::int64_t rows, std::int64_t columns) {
  if (form == FormKind::csr && columns > std::int64_t{1} << 32) {
    refuse("'{}' gives {} columns, past CSR's limit of 2^32. {}", parts[kShape].name, columns, kPackedRemedy);
  }
  const ConstTensor row_offsets = parts[kRowOffsets].read();
  const ConstTensor pattern = parts[kPattern].read();
  ConstTensor values = parts[kValues].read();
  if (bit_width(values.dtype) < 8) {
    values = without_padding(values, form == FormKind::csr ? pattern.size() : count_set_bits(bytes_of(pattern)));
  }
  if (form == FormKind::csr) return {rows, columns, CsrForm{row_offsets, pattern, values}};
  return {rows, columns, BitmaskForm{pattern, row_offsets, values}};
}

/// A stack is expanded, so it is stored only as a bitmask, whose size bounds that of the result.
StoredTensor read_sparse(FormKind form, const std::vector<CheckedTensor>& parts) {
  const Shape shape = read_shape(parts[kShape]);
  if (shape.size() == 2) return read_matrix(form, parts, shape[0], shape[1]);
  if (form != FormKind::bitmask)
    refuse("'{}' is that of a stack, which is never CSR. {}", parts[kShape].name, kPackedRemedy);
  const ConstTensor rows = to_dense(read_matrix(form, parts, element_count({shape[0], shape[1]}), shape[2]));
  return ConstTensor({rows.data, rows.dtype, shape}, rows.owner);
}

void require_version(Metadata& metadata) {
  const auto entry = metadata.extract(kVersionKey);
  const std::optional<std::int64_t> version = entry ? parse_number<std::int64_t>(entry.mapped()) : std::nullopt;
  if (!version || *version < 1) refuse("Its metadata has no valid {}. {}", kVersionKey, kPackedRemedy);
  if (*version > kFormatVersion) {
    refuse("It has format version {}, and this sievemm reads up to version {}. Upgrade sievemm.", *version,
           kFormatVersion);
  }
}

FormKind parse_sparse_form(const std::string& matrix_name, std::string_view text) {
  if (text == name(FormKind::bitmask)) return FormKind::bitmask;
  if (text == name(FormKind::csr)) return FormKind::csr;
  refuse("The matrix '{}' has the unknown form '{}'. {}", matrix_name, excerpt(text), kPackedRemedy);
}

ConstTensor with_padding(const ConstTensor& values) {
  const std::int64_t count = padded_count(values.dtype, values.size());
  if (count == values.size()) return values;
  const Tensor padded = zeros(values.dtype, {count});
  std::ranges::copy(bytes_of(values), padded.as<char>());
  return padded;
}

/// A dense matrix keeps its shape, so it can't be padded to the whole bytes that safetensors demands.
FormKind form_to_store(const Matrix& matrix, std::int64_t nonzeros) {
  const FormKind form = smallest_form(matrix.dtype(), matrix.rows(), matrix.columns(), nonzeros);
  const std::int64_t count = matrix.rows() * matrix.columns();
  return form == FormKind::dense && padded_count(matrix.dtype(), count) != count ? FormKind::bitmask : form;
}

std::vector<ConstTensor> make_parts(const Matrix& source, const Shape& sizes, FormKind form) {
  const Matrix matrix = to_form(source, form);
  const Tensor shape = zeros(DType::s64, {std::ssize(sizes)});
  std::ranges::copy(sizes, shape.as<std::int64_t>());
  if (const auto* csr = std::get_if<CsrForm>(&matrix.form())) {
    return {shape, csr->row_offsets, csr->columns, with_padding(csr->values)};
  }
  const auto& bitmask = std::get<BitmaskForm>(matrix.form());
  return {shape, bitmask.row_offsets, bitmask.bitmask, with_padding(bitmask.values)};
}

/// `again` makes the matrix, which for a stack has the rows of all.
Pending pack_sparse(const std::string& matrix_name, const Shape& shape, DType dtype, FormKind form,
                    std::int64_t nonzeros, std::function<Matrix()> again) {
  const auto names = part_names(matrix_name, form);
  const std::int64_t rows = element_count({shape.begin(), shape.end() - 1});
  const Declaration pattern = form == FormKind::csr
                                  ? Declaration{names[kPattern], DType::u32, {nonzeros}}
                                  : Declaration{names[kPattern], DType::u8, {rows, ceil_div(shape.back(), 8)}};
  return {matrix_name,
          {{names[kShape], DType::s64, {std::ssize(shape)}},
           {names[kRowOffsets], DType::s64, {rows}},
           pattern,
           {names[kValues], dtype, {padded_count(dtype, nonzeros)}}},
          [again = std::move(again), shape, form] { return make_parts(again(), shape, form); },
          form};
}

Matrix end_to_end(const ConstTensor& stack) {
  const ConstTensor values = contiguous(stack);
  return ConstTensor({values.data, values.dtype, {stack.shape[0] * stack.shape[1], stack.shape[2]}}, values.owner);
}

}  // namespace

std::int64_t count_set_bits(std::string_view bytes) {
  return std::transform_reduce(bytes.begin(), bytes.end(), std::int64_t{0}, std::plus(),
                               [](unsigned char byte) { return std::popcount(byte); });
}

bool is_own_entry(std::string_view key) { return key.starts_with(kOwnKeys); }

bool is_packed(const Metadata& metadata) {
  return std::ranges::any_of(metadata, [](const auto& entry) { return is_own_entry(entry.first); });
}

Metadata take_entries(Metadata& metadata, std::string_view prefix) {
  Metadata taken;
  auto entry = metadata.lower_bound(std::string(prefix));
  for (; entry != metadata.end() && entry->first.starts_with(prefix); entry = metadata.erase(entry)) {
    taken.emplace(entry->first.substr(prefix.size()), entry->second);
  }
  return taken;
}

Contents read_packed(Safetensors file) {
  require_version(file.metadata);
  const Metadata forms = take_entries(file.metadata, kFormKeys);
  Metadata checksums = take_entries(file.metadata, kChecksumKeys);
  if (const Metadata unknown = take_entries(file.metadata, kOwnKeys); !unknown.empty()) {
    refuse("Its metadata has the unknown entry '{}{}'. {}", kOwnKeys, excerpt(unknown.begin()->first), kPackedRemedy);
  }
  const auto take_tensor = [&](const std::string& tensor_name) {
    const auto tensor = file.tensors.extract(tensor_name);
    const auto recorded = checksums.extract(tensor_name);
    if (!tensor) refuse("The tensor '{}' is missing. {}", tensor_name, kPackedRemedy);
    if (!recorded) refuse("The tensor '{}' has no checksum. {}", tensor_name, kPackedRemedy);
    return CheckedTensor{tensor.key(), tensor.mapped(), recorded.mapped()};
  };

  Contents contents = {.tensors = {}, .metadata = std::move(file.metadata)};
  for (const auto& [matrix_name, form_name] : forms) {
    const FormKind form = parse_sparse_form(matrix_name, form_name);
    std::vector<CheckedTensor> parts;
    for (const std::string& part : part_names(matrix_name, form)) parts.push_back(take_tensor(part));
    contents.tensors.emplace(matrix_name, [form, parts] { return read_sparse(form, parts); });
  }
  while (!file.tensors.empty()) {
    const CheckedTensor plain = take_tensor(file.tensors.begin()->first);
    if (forms.contains(plain.name) && plain.tensor.size() == 0) continue;  // a checkpoint's placeholder
    if (!contents.tensors.emplace(plain.name, [plain] { return plain.read(); }).second) {
      refuse("'{}' is both a packed matrix and a plain tensor. {}", plain.name, kPackedRemedy);
    }
  }
  if (!checksums.empty()) refuse("The tensor '{}' is missing. {}", checksums.begin()->first, kPackedRemedy);
  return contents;
}

Pending pack_matrix(const std::string& matrix_name, const Matrix& matrix, std::function<Matrix()> again) {
  if (!again) again = [matrix] { return matrix; };
  const std::int64_t nonzeros = statistics(matrix).nonzeros;
  const FormKind form = form_to_store(matrix, nonzeros);
  if (form == FormKind::dense) {
    return {matrix_name,
            {{matrix_name, matrix.dtype(), {matrix.rows(), matrix.columns()}}},
            [again] { return std::vector{to_dense(again())}; },
            form};
  }
  return pack_sparse(matrix_name, {matrix.rows(), matrix.columns()}, matrix.dtype(), form, nonzeros, std::move(again));
}

Pending pack_stack(const std::string& stack_name, const ConstTensor& stack, std::function<ConstTensor()> again) {
  if (stack.rank() != 3) {
    refuse("'{}' is {}, but a stack has three dimensions. Add it as it is.", stack_name, to_string(stack.shape));
  }
  if (!again) again = [stack] { return stack; };
  const Matrix rows = end_to_end(stack);
  const std::int64_t nonzeros = statistics(rows).nonzeros;
  if (form_to_store(rows, nonzeros) == FormKind::dense) {
    return {stack_name,
            {{stack_name, stack.dtype, stack.shape}},
            [again] { return std::vector{again()}; },
            FormKind::dense};
  }
  Pending parts = pack_sparse(stack_name, stack.shape, stack.dtype, FormKind::bitmask, nonzeros,
                              [again] { return end_to_end(again()); });
  parts.version = 2;
  return parts;
}

std::map<std::string, Shape> packed_stacks(const Safetensors& file) {
  std::map<std::string, Shape> stacks;
  Metadata metadata = file.metadata;
  for (const auto& [stack_name, form] : take_entries(metadata, kFormKeys)) {
    const auto part = file.tensors.find(part_names(stack_name, FormKind::bitmask)[kShape]);
    if (part == file.tensors.end() || part->second.dtype != DType::s64 || part->second.shape != Shape{3}) continue;
    const ConstTensor sizes = aligned(leased(part->second));
    stacks[stack_name] = {sizes.as<std::int64_t>(), sizes.as<std::int64_t>() + 3};
  }
  return stacks;
}

Pending with_placeholder(Pending matrix) {
  if (matrix.packed == FormKind::dense) return matrix;
  const DType dtype = matrix.declarations[kValues].dtype;
  matrix.declarations.push_back({matrix.name, dtype, {0}});
  matrix.make = [make = std::move(matrix.make), dtype] {
    std::vector<ConstTensor> parts = make();
    parts.emplace_back(zeros(dtype, {0}));
    return parts;
  };
  return matrix;
}

void record_version(Metadata& metadata, int version) { metadata[kVersionKey] = std::to_string(version); }

void record_matrix(Metadata& metadata, const std::string& matrix_name, FormKind form) {
  if (form != FormKind::dense) metadata[std::string(kFormKeys) + matrix_name] = name(form);
}

void record_checksum(Metadata& metadata, const Declaration& tensor, std::uint64_t sum) {
  metadata.try_emplace(kVersionKey, "1");
  metadata[std::string(kChecksumKeys) + tensor.name] = checksum_entry(tensor.dtype, tensor.shape, sum);
}

}  // namespace sievemm::io
