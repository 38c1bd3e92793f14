#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/sys/clock.h"
#include "lib/sys/fd.h"

namespace jobhook::sys {

struct Pipe {
  Fd read;
  Fd write;
};
Pipe make_pipe();

// Runs `work` in a child, for steps that can't be undone in this process or that may get it killed.
// The child waits until `prepare` has had its pid. Its failure or death is thrown here, as "cannot PURPOSE".
void run_in_child(std::string_view purpose, Duration patience, const std::function<void()>& work,
                  const std::function<void(pid_t)>& prepare = {});

// Forks a process that carries on alone. `body` calls `ready`, which lets this call return; an error that
// it throws before then is thrown here. It never returns into the caller's code.
using Ready = std::function<void()>;
pid_t spawn_background(std::string_view purpose, const std::function<void(const Ready&, int ready_fd)>& body);

// Runs `work` in a child that shares no descriptor with this process, for files that may hang. It goes on
// alone if it outlasts the patience, and while one does, no later call waits. Throws if too many are hanging.
void run_without_hanging(Duration patience, const std::function<void()>& work);
inline constexpr const char* kWriterName = "jobhook-write";  // That child's name.

// Runs a program from PATH, and returns what it has printed by the deadline, at which it is killed.
std::string output_of(std::vector<std::string> command, Instant deadline);

// Asks for short turns on a processor, which come sooner. Before Linux 6.12 it has no effect.
void wake_promptly();

void close_all_but(std::vector<int> keep);
// Leaves the caller's session and working directory, and closes every descriptor but `keep`.
// An engine waits until a hook's stdout and stderr are closed by all who have them.
void detach_from_caller(std::vector<int> keep);

// The words as exec takes them. Valid for as long as `words` is.
std::vector<char*> argv_of(std::vector<std::string>& words);

// Opens /dev/null for any standard stream that is closed, so that no other file gets its number.
void occupy_standard_streams();

}  // namespace jobhook::sys
