#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/store/run.h"

// The containers and pods that an engine must be asked to stop or remove once the run is over. They are lines
// of one file, which whoever will do that keeps open.
namespace jobhook::job {

struct LedgerEntry {
  std::string id;
  std::string socket;  // The engine's. With none, it is for an engine that has no daemon.
  bool is_pod = false;
  // Each keeps its earlier value if it is left out.
  std::optional<bool> is_own;
  std::optional<bool> may_run_outside;
  bool ran_before = false;  // The job has only restarted it, so it is not for the job to remove.
};

class Ledger {
 public:
  explicit Ledger(const Run& run);

  void add(const LedgerEntry& entry) const;
  // Does nothing unless some process keeps a ledger of the run.
  static void add(const Run& run, const LedgerEntry& entry);
  [[nodiscard]] int fd() const { return file_.get(); }

  // One for each id.
  [[nodiscard]] std::vector<LedgerEntry> entries() const;

 private:
  sys::Fd file_;
};

}  // namespace jobhook::job
