#include "io/formats/mtx.hpp"

#include "harness.hpp"
#include "reading.hpp"

void sievemm::fuzz::run(std::string_view input) { use(io::read_mtx(input)); }
