#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lib/job/model/fitting.h"
#include "lib/job/store/run.h"

namespace jobhook::job {

// A file in which each of a run's watchers posts its task's claims. Only an ancestor may be allowed to hold a
// process, so each makes the same plan from all the claims, and carries out its own part.
class Board {
 public:
  struct Posting {
    Claim claim;
    sys::Instant at;
    uint64_t task = 0;        // See `id_of`.
    bool is_whole = false;    // It stands for all of the task, and is no process's.
    bool is_outside = false;  // Of the job's cgroup.
    bool is_container = false;
    bool waits = false;
  };

  static uint64_t id_of(const std::string& task_id);

  // Others wait for this to go, but only for a moment: its owner may have been stopped.
  explicit Board(const Run& run);

  // Those of a watcher that has died are left out.
  [[nodiscard]] const std::vector<Posting>& postings() const { return postings_; }
  void replace(uint64_t task, std::span<const Posting> own);
  void save() const;

  // All that the job holds, without cache.
  [[nodiscard]] uint64_t used(const cgroup::Cgroup& job) const;

 private:
  sys::Fd file_;
  std::vector<Posting> postings_;
};

}  // namespace jobhook::job
