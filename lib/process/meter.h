#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string_view>

#include "lib/process/shared_memory.h"
#include "lib/process/stat.h"
#include "lib/sys/clock.h"

// What a process uses, beyond what its stat shows.
namespace jobhook::process {

uint64_t page_size();
double seconds_of_ticks(uint64_t ticks);
sys::WallTime start_of(const Stat& stat);

// Bytes passed to read and write calls, with those of the children that it has reaped.
struct Io {
  uint64_t read_chars = 0;
  uint64_t written_chars = 0;
};
std::optional<Io> read_io(pid_t pid, std::string_view file = "io");

struct Pages {
  uint64_t anonymous = 0;
  uint64_t shared = 0;  // tmpfs and shared mappings.
  uint64_t file = 0;
  uint64_t swap = 0;
  uint64_t freed = 0;  // Given up with MADV_FREE, and not in `anonymous`. Only proportional figures have it.

  [[nodiscard]] uint64_t without_cache() const { return anonymous + shared; }
};

// Cheap, but each sharer of a page is charged all of it.
struct Resident : Pages {
  uint64_t peak = 0;
  uint64_t virtual_peak = 0;
};
Resident read_resident(const Stat& stat);

// Each page is divided among its sharers, at a cost of some 13 ms for each GiB.
// Pages of the objects that are `counted_apart` are left out. Nothing if the process hides its mappings.
std::optional<Pages> read_proportional(const Stat& stat, const std::set<SharedObject>& counted_apart);
// How many bytes all processes of the host have ever given up with MADV_FREE.
std::optional<uint64_t> read_bytes_ever_freed();

// As the child of a vfork does until it runs its program. Both then show all of the memory as theirs.
bool shares_address_space(pid_t pid, pid_t other);

}  // namespace jobhook::process
