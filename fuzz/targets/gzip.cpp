// An input is a byte that chooses the format, then a gzipped file. zlib passes any other through, so changes reach
// the checks of its size too.
#include "io/formats/gzip.hpp"

#include "harness.hpp"
#include "io/formats/mtx.hpp"
#include "io/formats/npy.hpp"
#include "reading.hpp"

void sievemm::fuzz::run(std::string_view input) {
  if (input.empty()) return;
  const io::Format format = input[0] == 'n' ? io::Format::npy : io::Format::mtx;
  const io::MappedFile file = io::open_bytes(write_file("input.gz", input.substr(1)), format);
  use(format == io::Format::npy ? StoredTensor(io::read_npy(file)) : io::read_mtx(file.bytes()));
}
