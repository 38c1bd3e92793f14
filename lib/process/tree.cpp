#include "lib/process/tree.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

// /proc is no snapshot, so pids reused in the middle of a walk could make it a circle.
constexpr size_t kDeepestAncestry = 4096;

// With the pid that they are the ancestors of, since a forked process inherits the list.
std::pair<pid_t, std::vector<Stat>> lineage;

// A kernel may be built without these lists.
std::optional<std::string> read_children(pid_t pid, const std::string& thread) {
  return sys::read_kernel_file(proc_path(pid, "task/" + thread + "/children"));
}

}  // namespace

std::vector<Stat> ancestors(pid_t pid) {
  std::vector<Stat> line;
  for (auto stat = read_stat(pid); stat && stat->parent > 0 && line.size() < kDeepestAncestry;) {
    auto parent = read_stat(stat->parent);
    if (parent) {
      line.push_back(*parent);
      stat = std::move(parent);
      continue;
    }
    // The parent may have gone just then, and left its child to a reaper.
    const auto again = read_stat(stat->pid);
    if (again && again->parent == stat->parent) break;
    if (!again && line.empty()) break;
    if (!again) line.pop_back();
    stat = again ? again : read_stat(line.empty() ? pid : line.back().pid);
  }
  return line;
}

const std::vector<Stat>& own_ancestors() {
  if (const pid_t self = ::getpid(); lineage.first != self) lineage = {self, ancestors(self)};
  return lineage.second;
}

void disown_ancestors() { lineage = {::getpid(), {}}; }

bool is_untouchable(const Stat& stat) {
  const std::vector<Stat>& line = own_ancestors();
  return stat.pid <= 1 || stat.pid == lineage.first || stat.is_kernel_thread() ||
         std::ranges::any_of(line, [&](const Stat& ancestor) {
           return ancestor.pid == stat.pid && ancestor.start_time == stat.start_time;
         });
}

std::optional<Stat> ancestor_named(pid_t pid, std::string_view name) {
  if (auto self = read_stat(pid); self && self->name.starts_with(name)) return self;
  for (const Stat& ancestor : ancestors(pid)) {
    if (ancestor.name.starts_with(name)) return ancestor;
  }
  return std::nullopt;
}

bool may_have_children(pid_t pid) {
  const auto threads = sys::list_directory(proc_path(pid, "task"));
  return threads.empty() || std::ranges::any_of(threads, [&](const sys::DirectoryEntry& thread) {
           return read_children(pid, thread.name) != "";
         });
}

std::vector<Stat> children(pid_t pid) {
  std::vector<Stat> found;
  for (const sys::DirectoryEntry& thread : sys::list_directory(proc_path(pid, "task"))) {
    const std::string list = read_children(pid, thread.name).value_or("");
    for (const std::string_view word : sys::split(list)) {
      if (auto stat = read_stat(sys::to_number<pid_t>(word).value_or(0))) found.push_back(std::move(*stat));
    }
  }
  return found;
}

std::vector<Stat> own_descendants() {
  const pid_t self = ::getpid();
  if (!read_children(self, std::to_string(self))) return descendants(self);
  std::vector<Stat> found;
  std::set<pid_t> seen;  // An orphan can move to another list during the walk.
  const auto take_children = [&](pid_t parent) {
    for (Stat& stat : children(parent)) {
      if ((stat.parent == self || seen.contains(stat.parent)) && seen.insert(stat.pid).second)
        found.push_back(std::move(stat));
    }
  };
  take_children(self);
  for (size_t next = 0; next < found.size(); ++next) take_children(found[next].pid);
  return found;
}

std::vector<Stat> descendants(pid_t pid) {
  std::multimap<pid_t, Stat> by_parent;
  for (const pid_t other : all_pids()) {
    if (auto stat = read_stat(other)) by_parent.emplace(stat->parent, std::move(*stat));
  }
  std::vector<Stat> found;
  const auto take_children = [&](pid_t parent) {
    while (auto node = by_parent.extract(parent)) found.push_back(std::move(node.mapped()));
  };
  take_children(pid);
  for (size_t next = 0; next < found.size(); ++next) take_children(found[next].pid);
  return found;
}

std::vector<Stat> in_tree_order(std::vector<Stat> processes) {
  std::ranges::sort(processes, {}, [](const Stat& stat) { return std::pair{stat.start_time, stat.pid}; });
  std::multimap<pid_t, size_t> by_parent;
  std::set<pid_t> pids;
  for (size_t i = 0; i < processes.size(); ++i) {
    by_parent.emplace(processes[i].parent, i);
    pids.insert(processes[i].pid);
  }
  std::vector<size_t> pending;
  for (size_t i = processes.size(); i-- > 0;) {
    if (!pids.contains(processes[i].parent)) pending.push_back(i);
  }
  std::vector<Stat> ordered;
  while (!pending.empty()) {
    const pid_t pid = ordered.emplace_back(std::move(processes[pending.back()])).pid;
    pending.pop_back();
    for (auto [first, last] = by_parent.equal_range(pid); first != last;) pending.push_back((--last)->second);
    by_parent.erase(pid);
  }
  return ordered;
}

}  // namespace jobhook::process
