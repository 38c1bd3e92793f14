#pragma once

#include <cstdint>
#include <optional>
#include <string>

// An IPC namespace that is kept alive by a mount on a file, so that it needs no process.
namespace jobhook::shm {

// No System V segment in it can be larger than `largest_segment`.
void make_ipc_namespace(const std::string& file, std::optional<uint64_t> largest_segment);

// For a child: there is no way back.
void enter_ipc_namespace(const std::string& file);

}  // namespace jobhook::shm
