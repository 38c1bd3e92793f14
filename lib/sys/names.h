#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace jobhook::sys {

// FNV-1a. Stored records are found by it, so it can never change.
uint64_t stable_hash(std::string_view text);

// Any name as a short file name of letters, digits, '_', '.' and '-'. A plain name stays as it is; any
// other keeps what it can and gains a hash. Like the hash, the mapping can never change.
std::string label(std::string_view name);

// Unpredictable lower-case letters and digits.
std::string random_id(size_t length);

}  // namespace jobhook::sys
