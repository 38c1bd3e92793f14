#pragma once

#include <cstdint>
#include <optional>

#include "lib/job/store/run.h"
#include "lib/record/history.h"
#include "lib/sys/fd.h"

// A run's copy of what its commands needed in earlier runs, and what its watchers have learnt since.
namespace jobhook::job {

// With none given, it is that of the job's last records.
void provide_history(const Run& run, const std::optional<record::Peaks>& given);
// For the next run.
void record_history(const Run& run);

class History {
 public:
  explicit History(const Run& run) : run_{run} {}

  // 0 if it is not known.
  uint64_t peak_of(record::CommandKey key);
  void learn(record::CommandKey key, uint64_t peak);

 private:
  void catch_up();

  const Run& run_;
  std::optional<record::Peaks> earlier_;
  record::Peaks learnt_;
  sys::Fd learnt_file_;
  int restorations_ = 0;  // The run's, when that was opened.
  off_t read_to_ = 0;
};

}  // namespace jobhook::job
