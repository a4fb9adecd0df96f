#include "io/formats/npz.hpp"

#include "harness.hpp"
#include "reading.hpp"

void sievemm::fuzz::run(std::string_view input) {
  use_each(io::read_npz(io::MappedFile(write_file("input", input)), "w"));
}
