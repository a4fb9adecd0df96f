// What each of the drop-in's functions does at its edge: it finds its objects in the caller's structs, and turns an
// exception into a status.
#pragma once

#include <fmt/core.h>

#include <cstring>
#include <new>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>

#include "core/fail.hpp"
#include "cusparselt_abi.hpp"

namespace sievemm::sparse_lt {

#define SIEVEMM_DECLARE(result, function, ...) extern "C" result function(__VA_ARGS__);
SIEVEMM_CUSPARSELT_FUNCTIONS(SIEVEMM_DECLARE)  // NOLINT(bugprone-macro-parentheses,readability-identifier-naming)
#undef SIEVEMM_DECLARE

/// For a status other than that of an InputError, which is kInvalidValue.
struct Refusal : std::runtime_error {
  Refusal(Status given, const std::string& reason) : std::runtime_error(reason), status(given) {}

  Status status;
};

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> reason, Args&&... args) {
  throw Refusal(kNotSupported, fmt::format(reason, std::forward<Args>(args)...));
}

/// For a catch block. The reason goes to standard error, as cuSPARSELt's does.
Status report(const char* function) noexcept;

template <class T>
T* not_null(T* pointer, std::string_view what) {
  if (pointer == nullptr) refuse("{} is null.", what);
  return pointer;
}

/// An object in a caller's struct. It owns nothing, because many programs destroy none. Its tag tells it from memory
/// that was never set up, and from an object of NVIDIA's library.
template <class Object>
struct Tagged {
  std::uint64_t tag;
  Object object;

  static_assert(sizeof(Object) + alignof(Opaque) <= sizeof(Opaque) && std::is_trivially_copyable_v<Object>);
};

template <class Object>
void set_up(Opaque* room, const Object& object) {
  new (not_null(room, Object::kName)) Tagged<Object>{Object::kTag, object};
}

/// The destroying functions take a pointer to const, so this casts that away for all.
template <class Object>
Tagged<Object>& tagged(const Opaque* room, std::string_view what) {
  auto& found = *reinterpret_cast<Tagged<Object>*>(const_cast<Opaque*>(not_null(room, what)));
  if (found.tag != Object::kTag) refuse("{} was not initialised, or has been destroyed.", what);
  return found;
}

template <class Object>
Object& object_in(const Opaque* room, std::string_view what = Object::kName) {
  return tagged<Object>(room, what).object;
}

/// For a struct that an object was made from, and that the program may have destroyed since. Then it gives `copy`.
template <class Object>
Object latest(const Opaque* room, const Object& copy) {
  const auto& found = *reinterpret_cast<const Tagged<Object>*>(room);
  return found.tag == Object::kTag ? found.object : copy;
}

struct Handle {
  static constexpr std::uint64_t kTag = 0x5133'0001'9e37'79b9;
  static constexpr std::string_view kName = "The handle";
};

template <class Work>
Status call(const char* function, const Work& work) noexcept {
  try {
    work();
    return kSuccess;
  } catch (...) {
    return report(function);
  }
}

template <class Work>
Status call(const char* function, const Opaque* handle, const Work& work) noexcept {
  return call(function, [&] {
    object_in<Handle>(handle);
    work();
  });
}

template <class Object>
Status destroy(const char* function, const Opaque* room) noexcept {
  return call(function, [&] { tagged<Object>(room, Object::kName).tag = 0; });
}

template <class Value>
void require_size(const void* data, std::size_t bytes) {
  not_null(data, "The attribute's data");
  if (bytes != sizeof(Value)) refuse("dataSize is {}, but the attribute has {} bytes.", bytes, sizeof(Value));
}

template <class Value>
void read_attribute(Value& value, const void* data, std::size_t bytes) {
  require_size<Value>(data, bytes);
  std::memcpy(static_cast<void*>(&value), data, bytes);
}

template <class Value>
void write_attribute(const Value& value, void* data, std::size_t bytes) {
  require_size<Value>(data, bytes);
  std::memcpy(data, static_cast<const void*>(&value), bytes);
}

}  // namespace sievemm::sparse_lt
