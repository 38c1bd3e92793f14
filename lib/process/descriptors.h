#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/process/stat.h"
#include "lib/sys/clock.h"

// What a process has open. Nothing here waits for a file system's server.
namespace jobhook::process {

struct Descriptor {
  std::string link;    // In /proc.
  std::string target;  // A path, or such as "pipe:[123]".
};
std::vector<Descriptor> descriptors_of(const Stat& stat);
Descriptor input_of(const Stat& stat);

// Whether it is a pipe that nobody can write to any more.
bool is_ended_pipe(const Descriptor& descriptor);
// When the file was last changed, if it is a regular one that has a name and is open for writing.
std::optional<sys::WallTime> last_write_to(const Descriptor& descriptor);

// Whether it is the server of a FUSE file system.
bool serves_files(const Stat& stat);

}  // namespace jobhook::process
