// What a reader accepts is used as a command would use it, since code trusts a Matrix.
#pragma once

#include "io/contents.hpp"

namespace sievemm::fuzz {

/// The tensor that `words` describe as `TYPE SIZE...`, from the start of `data`. Zeros make up for what that lacks. Its
/// memory ends where it does, so that ASan sees the next byte.
ConstTensor take_tensor(std::string_view words, std::string_view& data);

/// Walks over all that it stores, in two ways that must agree.
void use(const StoredTensor& tensor);

/// Uses each tensor that is not refused.
void use_each(const io::Contents& contents);

}  // namespace sievemm::fuzz
