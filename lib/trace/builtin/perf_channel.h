#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "lib/trace/builtin/ctf.h"
#include "lib/trace/builtin/perf.h"
#include "lib/trace/builtin/thread_names.h"

namespace jobhook::trace {

struct FollowedCgroup {
  uint64_t inode = 0;
  sys::Fd directory;
  std::string step;
  std::vector<sys::Fd> name_events;

  [[nodiscard]] bool exists() const { return ::faccessat(directory.get(), "cgroup.procs", F_OK, 0) == 0; }
};

// A ring for each CPU, and a perf event for each tracepoint, cgroup and CPU that writes to it.
class PerfChannel {
 public:
  PerfChannel(const Channel& channel, std::vector<int> cpus, CtfTrace& trace, ThreadNames& names);

  [[nodiscard]] const Channel& options() const { return options_; }
  [[nodiscard]] const std::vector<Ring>& rings() const { return rings_; }

  // An event that is open already, or closed already, is no error.
  void open(const EventFormat& format, const FollowedCgroup& cgroup);
  void close_if(const std::function<bool(const std::string& event, uint64_t cgroup)>& is_unwanted);
  void set_options(const Channel& channel) { options_ = channel; }
  void set_active(bool is_active);

  // Moves a discard channel's events to the trace.
  void drain();
  // Asks the kernel for the losses that it has not announced yet.
  void count_losses();
  void flush();
  // Of an overwrite channel: the bytes in its rings; and copies the newest `part` of them. The rest is lost.
  [[nodiscard]] uint64_t buffered() const;
  void save(CtfTrace& trace, double part);

 private:
  struct Losses {
    uint64_t announced = 0;
    uint64_t of_closed_events = 0;
    uint64_t counted = 0;  // In the stream.
  };

  void write(std::string_view body, unsigned contexts, CtfStream& stream);
  void note_losses(size_t ring, uint64_t total);

  Channel options_;
  std::vector<int> cpus_;
  CtfTrace& trace_;
  ThreadNames& names_;
  std::vector<Ring> rings_;
  std::vector<CtfStream> streams_;
  std::vector<Losses> losses_;
  std::map<std::pair<std::string, uint64_t>, std::vector<sys::Fd>> events_;
  // These outlive the events, as their samples do. Sample ids only grow: each step's run up to the next's.
  std::unordered_map<uint16_t, const EventFormat*> formats_;
  std::map<uint64_t, std::string> steps_;
  bool is_recording_ = false;
};

}  // namespace jobhook::trace
