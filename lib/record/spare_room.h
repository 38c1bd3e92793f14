#pragma once

#include <cstdint>

// `job.fit` keeps a share of the limit spare, since new processes take a little before they are held.
namespace jobhook::record {

inline constexpr int kLimitPerSpareRoom = 16;

constexpr int64_t spare_room(int64_t limit) { return limit / kLimitPerSpareRoom; }

// The limit that has this many bytes besides its spare room.
constexpr uint64_t limit_with_room_for(uint64_t bytes) {
  return bytes / (kLimitPerSpareRoom - 1) * kLimitPerSpareRoom;
}

}  // namespace jobhook::record
