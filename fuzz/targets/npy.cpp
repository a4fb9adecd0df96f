// An input is a file. If it starts with the header's brace, the magic string and the header's length are supplied.
#include "io/formats/npy.hpp"

#include "core/element.hpp"
#include "harness.hpp"
#include "reading.hpp"

void sievemm::fuzz::run(std::string_view input) {
  std::string file;
  if (input.starts_with('{')) {
    file.assign("\x93NUMPY\x01\0\0\0", 10);
    store_bits(&file[8], 16, 0, input.find('\n') + 1);
  }
  use(io::read_npy(io::MappedFile(write_file("input", file.append(input)))));
}
