#include "cli/sudden_end.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "cli/command.hpp"
#include "core/allocation.hpp"

namespace sievemm::cli {
namespace {

std::atomic<bool> is_running = false;
std::terminate_handler usual_handler = nullptr;

[[noreturn]] void end_with(const char* message) {
  std::fprintf(stderr, "sievemm: %s\n", message);
  std::_Exit(static_cast<int>(Status::system_failure));
}

void at_exit() {
  if (is_running) end_with("A library gave up, most likely for lack of memory. Raise the limit, or use fewer threads.");
}

void at_terminate() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    end_with(kOutOfMemory);
  } catch (...) {  // NOLINT(bugprone-empty-catch): any other is a bug, which should leave a core
  }
  usual_handler();
}

}  // namespace

SuddenEndIsFailure::SuddenEndIsFailure() {
  is_running = true;
  std::atexit(at_exit);
  usual_handler = std::set_terminate(at_terminate);
}

SuddenEndIsFailure::~SuddenEndIsFailure() { is_running = false; }

}  // namespace sievemm::cli
