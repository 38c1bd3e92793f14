#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lib/process/stat.h"

// Processes by their parents.
namespace jobhook::process {

// From the parent of `pid` up to the first process.
std::vector<Stat> ancestors(pid_t pid);

// Those of this process, as they were when first asked for.
const std::vector<Stat>& own_ancestors();
// For a watcher, which has left its ancestors: its task's own script may be what started it.
void disown_ancestors();

// The first process, a kernel thread, or jobhook itself or one of its ancestors: never any job's.
bool is_untouchable(const Stat& stat);

// The nearest of `pid` and its ancestors whose name starts with `name`.
std::optional<Stat> ancestor_named(pid_t pid, std::string_view name);

// False only if the kernel shows that it has none.
bool may_have_children(pid_t pid);

// With the zombies. Empty if the kernel keeps no lists of children.
std::vector<Stat> children(pid_t pid);

// Its cost does not grow with the host, but it can miss a process whose sibling or parent exits just then.
std::vector<Stat> own_descendants();
// Parents come before their children. `pid` itself is left out.
std::vector<Stat> descendants(pid_t pid);
// Each process is followed by its descendants, and older ones come first.
std::vector<Stat> in_tree_order(std::vector<Stat> processes);

}  // namespace jobhook::process
