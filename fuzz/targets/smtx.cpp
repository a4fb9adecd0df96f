#include "io/formats/smtx.hpp"

#include "harness.hpp"
#include "reading.hpp"

void sievemm::fuzz::run(std::string_view input) { use(io::read_smtx(input)); }
