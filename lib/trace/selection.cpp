#include "lib/trace/selection.h"

#include <fnmatch.h>

#include <array>
#include <set>

#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::trace {
namespace {

struct EventSet {
  std::string_view name;
  std::string_view events;  // A kernel need not have them all.
};

// The kernel takes some 50 ms to let go of each tracepoint, so the sets are small.
constexpr auto kEventSets = std::to_array<EventSet>({
    {"process",
     "sched:sched_process_fork sched:sched_process_exec sched:sched_process_exit signal:signal_generate "
     "signal:signal_deliver"},
    {"memory",
     "oom:mark_victim vmscan:mm_vmscan_memcg_reclaim_begin vmscan:mm_vmscan_memcg_reclaim_end "
     "exceptions:page_fault_user"},
    {"io",
     "syscalls:sys_enter_openat syscalls:sys_exit_openat syscalls:sys_enter_read syscalls:sys_exit_read "
     "syscalls:sys_enter_write syscalls:sys_exit_write syscalls:sys_enter_pread64 syscalls:sys_exit_pread64 "
     "syscalls:sys_enter_pwrite64 syscalls:sys_exit_pwrite64 syscalls:sys_enter_fsync "
     "syscalls:sys_exit_fsync block:block_bio_queue block:block_rq_issue"},
    {"sched", "sched:sched_switch sched:sched_wakeup sched:sched_wakeup_new sched:sched_migrate_task"},
    {"syscalls", "raw_syscalls:sys_enter raw_syscalls:sys_exit"},
});

std::vector<std::string> patterns_of(const std::string& word) {
  const auto* set = std::ranges::find(kEventSets, sys::lower(word), &EventSet::name);
  if (set == kEventSets.end()) return {sys::contains(word, ":") ? word : "*:" + word};
  const auto members = sys::split(set->events);
  return {members.begin(), members.end()};
}

[[noreturn]] void refuse_word(const std::string& word, const std::vector<std::string>& offered,
                              const std::string& among) {
  std::vector<std::string> candidates;
  const std::string system = sys::lower(word) + ":";
  if (std::ranges::any_of(offered, [&](const std::string& event) { return event.starts_with(system); })) {
    candidates = {system + "*"};
  } else if (sys::contains(word, ":")) {
    candidates = offered;
  } else {
    for (const EventSet& set : kEventSets) {
      if (set.name != sys::lower(word)) candidates.emplace_back(set.name);
    }
    for (const std::string& event : offered) candidates.push_back(event.substr(event.find(':') + 1));
  }
  sys::refuse("{} is none of {}{}", sys::quote(word), among, sys::did_you_mean(word, candidates));
}

}  // namespace

std::vector<std::string> select_events(const std::vector<std::string>& words,
                                       const std::vector<std::string>& offered, const std::string& among) {
  std::set<std::string> chosen;
  for (const std::string& word : words) {
    bool names_any = false;
    for (const std::string& pattern : patterns_of(word)) {
      for (const std::string& event : offered) {
        if (::fnmatch(pattern.c_str(), event.c_str(), FNM_CASEFOLD) != 0) continue;
        chosen.insert(event);
        names_any = true;
      }
    }
    if (!names_any) refuse_word(word, offered, among);
  }
  return {chosen.begin(), chosen.end()};
}

}  // namespace jobhook::trace
