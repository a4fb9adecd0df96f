#include "io/formats/raw.hpp"

#include "core/numbers.hpp"
#include "core/text.hpp"
#include "io/contents.hpp"

namespace sievemm::io {

ConstTensor read_raw(const MappedFile& file, std::string_view description) {
  const std::string text = lower_case(description);
  const std::vector<std::string_view> fields = split(text, ':');
  if (fields.size() != 2) refuse("A raw file needs its type and shape. Write it as FILE.raw:bf16:4096x512.");
  const DType dtype = parse_dtype(fields[0]);
  Shape shape;
  for (const std::string_view size : split(fields[1], 'x')) {
    const auto number = parse_number<std::int64_t>(size);
    if (!number) refuse("'{}' is not a shape. Write its sizes as in 4096x512.", fields[1]);
    shape.push_back(*number);
  }
  require_rank(shape);
  return file.tensor_from(0, dtype, shape);
}

}  // namespace sievemm::io
