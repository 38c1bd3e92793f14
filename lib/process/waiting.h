#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/process/stat.h"
#include "lib/sys/wait_kind.h"

namespace jobhook::process {

struct Wait {
  std::string text;
  sys::WaitKind kind = sys::WaitKind::kOther;
  bool is_for_peer = false;  // Only another process can end it.
};

// What the first thread of a sleeping process waits on, such as "a child" or "a pipe (pipe:[4711])". Nothing
// if it is running, or if the kernel does not tell this user.
std::optional<Wait> waiting_on(const Stat& stat, bool with_file);
// What it means to sleep in the kernel function of this name. One that is not known stands for itself.
Wait meaning_of_wait(std::string_view function);

// Whether it is known to sleep until another process does something.
bool waits_for_peer(const Stat& stat);

}  // namespace jobhook::process
