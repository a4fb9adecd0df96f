// The arrays of scipy.sparse.save_npz, without the archive, whose checksums would stop nearly every change.
//
// An input is a line with the format, then lines `NAME TYPE SIZE...`, a NUL, and the arrays' bytes in turn.
#include "io/formats/scipy_sparse.hpp"

#include <map>

#include "harness.hpp"
#include "reading.hpp"

void sievemm::fuzz::run(std::string_view input) {
  std::string_view lines = take_until(input, '\0');
  const std::string format(take_until(lines, '\n'));
  std::map<std::string, ConstTensor> arrays;
  while (!lines.empty()) {
    std::string_view line = take_until(lines, '\n');
    const std::string array_name(take_until(line, ' '));
    arrays[array_name] = take_tensor(line, input);
  }
  use(io::read_scipy_sparse(format, [&](const std::string& array_name) {
    if (!arrays.contains(array_name)) refuse("An array is missing.");
    return arrays.at(array_name);
  }));
}
