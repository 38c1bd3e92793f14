#pragma once

#include <unordered_map>

#include "lib/trace/builtin/perf.h"

namespace jobhook::trace {

// What each of a job's threads was called, and when. A sample has no name, and is read after its thread may
// have run another program, or exited.
class ThreadNames {
 public:
  explicit ThreadNames(const std::vector<int>& cpus);

  // Returns the events that tell of the cgroup's forks and new names, for as long as they are open.
  std::vector<sys::Fd> follow(const sys::Fd& cgroup, const std::string& path);
  [[nodiscard]] const std::vector<Ring>& rings() const { return rings_; }
  // Learns what has happened up to now.
  void catch_up();
  // Empty if it is not known. It lasts until the next call.
  std::string_view name_at(pid_t tid, uint64_t time);

 private:
  struct Name {
    uint64_t since = 0;
    std::string text;
  };

  void learn_present(const std::string& cgroup);
  void add(pid_t tid, Name name);

  std::vector<int> cpus_;
  std::vector<Ring> rings_;
  std::unordered_map<pid_t, std::vector<Name>> names_;
  // When `names_` is full it moves here, and what was here is forgotten.
  std::unordered_map<pid_t, std::vector<Name>> older_names_;
};

}  // namespace jobhook::trace
