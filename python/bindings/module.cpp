#include <new>

#include "bindings.hpp"
#include "core/allocation.hpp"
#include "sievemm/error.hpp"

namespace sievemm::python {
namespace {

/// A message may quote a file's name or bytes, which need not be UTF-8.
void set_error(const char* type, const char* text) {
  const nb::object message = nb::bytes(text).attr("decode")("utf-8", "backslashreplace");
  PyErr_SetObject(nb::module_::import_("sievemm.errors").attr(type).ptr(), message.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    set_error("InputError", error.what());
  } catch (const Error& error) {
    set_error("PlatformError", error.what());
  } catch (const std::bad_alloc&) {
    set_error("PlatformError", kOutOfMemory);
  }
}

}  // namespace

std::shared_ptr<void> hold(nb::object owner) {
  return {owner.release().ptr(), [](PyObject* object) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(object);
          }};
}

}  // namespace sievemm::python

NB_MODULE(_core, module) {
  using namespace sievemm::python;
  nb::set_leak_warnings(false);  // PyTorch keeps models alive until the process ends
  nb::register_exception_translator(translate);
  module.attr("version") = SIEVEMM_VERSION;
  bind_tensor(module);
  bind_matrix(module);
  bind_quantized(module);
  bind_weight(module);
  bind_product(module);
  bind_experts(module);
  bind_reports(module);
  bind_files(module);
  bind_checkpoint(module);
}
