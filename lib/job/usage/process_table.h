#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>
#include "lib/job/members/process_set.h"
#include "lib/job/model/attribution.h"
#include "lib/process/meter.h"
#include "lib/record/event.h"
#include "lib/sys/fd.h"
#include "lib/sys/file.h"
#include "lib/sys/poll.h"

namespace jobhook::job {

// All that a watcher knows of its task's processes. It reads one again only if that has run, and a command
// line once for each program. It remembers the largest and the busiest for the record, and also the newest,
// any of which may be the next victim of an OOM kill.
class ProcessTable {
 public:
  // `earlier` is what the last watcher has noted.
  ProcessTable(const RunState& run, const Task& task, const std::vector<record::Process>& earlier);

  // These two read /proc. See ReadGate for when they may.
  void scan(ProcessSet& processes);
  // Gives the kernel's peaks, which miss no spike between two scans, for those that have run since the last
  // call.
  std::vector<std::pair<process::Stat, process::Resident>> read_peaks();

  // The second half of a scan, for processes that have been read.
  void note(const std::vector<process::Stat>& listed);

  // As of the last scan.
  [[nodiscard]] std::vector<process::Stat> members() const;
  // Whether it has not run since `read_peaks` was called before last.
  [[nodiscard]] bool has_rested(pid_t pid) const;
  // The size of the largest that had grown by the last scan, or 0.
  [[nodiscard]] uint64_t largest_growing() const { return largest_growing_; }
  // The task has not run since the last scan, so whoever was there then still is.
  void note_no_change();
  // What each has given up with MADV_FREE.
  void note_freed(const std::map<pid_t, uint64_t>& freed);
  [[nodiscard]] bool has_seen_freed() const { return freed_at_.has_value(); }

  // These are safe while the kernel is killing. With the descriptors, a watcher wakes at the exit of a likely
  // victim, and can tell whether memory had run out by then.
  void add_to(sys::PollSet& set) const;
  void note_exits();
  // Those that have gone by now were no victims, and neither is a known victim a second time.
  void rule_out_exited();
  void rule_out(pid_t pid);
  // Opens a pidfd for each that has run since the last scan. Returns whether the task has any process.
  bool hold_active(ProcessSet& processes);
  // The possible victims that were there `since`. It frees the memory of any that is dying, and only then
  // reads it.
  std::vector<OomCandidate> candidates(sys::Instant since);
  [[nodiscard]] bool may_have_missed_one() const;

  // The largest first.
  [[nodiscard]] std::vector<record::Process> notable() const;
  // Adds what is known of the victim that the kill names, and of the task's other processes at the time.
  void fill_in(record::OomKill& kill) const;
  // The first `most` in the order of their tree, with what each waits on. Those that have gone `since` are
  // among them as they were last seen.
  [[nodiscard]] std::vector<record::StoppedProcess> tree_of(std::vector<process::Stat> listed,
                                                            std::optional<sys::Instant> since,
                                                            size_t most) const;

 private:
  // One this large is past the point where a shell turns into the program that it runs.
  static constexpr uint64_t kSettledSize = uint64_t{8} << 20;

  struct Member {
    process::Stat stat;
    std::chrono::nanoseconds cpu_time{};  // Just before `stat` was read.
    bool is_own = false;
    bool has_run = true;  // Since the last `read_peaks`,
    bool had_run = true;  // and between that and the one before.
  };
  struct Entry : record::Process {
    process::Stat stat;  // As last read. Empty for one of the last watcher's, and for one that is only held.
    sys::Instant stat_time;
    std::optional<sys::Instant> missed_at;  // When it was first found to have gone.
    char earlier_state = 'R';
    pid_t first_parent = 0;  // `stat` names a reaper once this one has died.
    std::string jvm_counters;
    uint64_t mapped_files = 0;
    uint64_t freed = 0;
    std::vector<std::string> arguments;
    bool may_have_title = false;  // A worker may put the job that it is working on there.
    uint64_t described_size = 0;
    uint64_t last_scan = 0;
    sys::WallTime last_seen;
    std::optional<std::vector<std::string>> last_argv;  // `argv` is the one that it had near its peak.
    sys::Fd pidfd;                                      // For as long as it may turn out to be a victim.
    OomCandidate candidate;

    [[nodiscard]] bool is_exit_awaited() const;
  };

  void read_members(ProcessSet& processes);
  Entry* find(const process::Stat& stat);
  Entry* add(const process::Stat& stat);
  void hold(Entry& entry) const;
  void describe(Entry& entry, const process::Stat& stat) const;
  void follow(Entry& entry, const process::Stat& stat);
  static void note_heap(Entry& entry, const process::Stat& stat);
  static OomCandidate::Fate fate_of(Entry& entry);
  void forget_the_rest();
  static record::Process recorded(const Entry& entry);

  config::CommandDetail detail_;
  pid_t init_;
  size_t most_held_ = sys::descriptor_share();
  std::map<pid_t, Member> members_;
  std::vector<Entry> entries_;
  std::set<pid_t> victims_;  // They may be listed for a while yet.
  uint64_t scans_ = 0;
  pid_t newest_pid_;  // At the last scan.
  std::optional<sys::Instant> freed_at_;
  sys::WallTime last_seen_;
  uint64_t largest_growing_ = 0;
};

}  // namespace jobhook::job
