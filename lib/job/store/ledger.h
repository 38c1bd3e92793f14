#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/store/format.h"
#include "lib/job/store/run.h"
#include "lib/sys/user.h"

// The containers, pods and networks that an engine must be asked to stop or remove once the run is over. They
// are lines of one file, which outlives the run's directory.
namespace jobhook::job {

struct LedgerEntry {
  // A reaper cleans up after tests, and those of other jobs may come to use it.
  enum class Kind { kContainer, kPod, kNetwork, kReaper };
  std::string id;
  Kind kind = Kind::kContainer;
  std::string socket;                   // The engine's. With none, it is for an engine that has no daemon.
  std::optional<sys::Account> account;  // Who has used that socket, if not the job's user.
  // Each keeps its earlier value if it is left out.
  std::optional<bool> is_own;
  std::optional<bool> may_run_outside;
  bool is_new = false;  // It was made through the job's socket. Of another, only its engine knows the age.
  std::vector<std::string> commands;  // The tasks beneath which it was made, if any.
};
JOBHOOK_JSON(LedgerEntry, id, kind, socket, account, is_own, may_run_outside, is_new, commands)
// The command, and those that enclose it.
std::vector<std::string> commands_above(const Run& run, std::optional<std::string> task_id);

// What one `jobhook run` was asked to do with them.
struct LedgerTerms {
  bool removes = false;
  std::optional<std::string> only_beneath;  // Its own task, if other commands answer for the rest of the job.
  sys::Duration grace{};
  sys::Duration began_at{};  // The run, by the wall clock.
  std::vector<Reader> readers;
};

// Whoever has one, or was forked with it, answers for it until it is closed. That holds its lock.
class Ledger {
 public:
  static Ledger open(const Run& run, const std::string& task_id, const LedgerTerms& terms);
  // The names of those that are still open, of runs that are over.
  static std::vector<std::string> outstanding(const StateDir& home, const std::optional<std::string>& run);
  static bool is_open_for(const StateDir& home, const std::string& run);
  // Nothing while another answers for it, and once it is closed.
  static std::optional<Ledger> take_over(const StateDir& home, const std::string& name);
  // Tells whoever answers for it that the run is over.
  static bool wait_until_free(const StateDir& home, const std::string& name, sys::Instant deadline);

  void add(const LedgerEntry& entry) const;
  // Does nothing unless some process keeps a ledger of the run.
  static void add(const Run& run, const LedgerEntry& entry);
  [[nodiscard]] std::vector<int> descriptors() const { return {dir_.fd(), lock_.fd(), file_.get()}; }
  // Readable once someone waits for it.
  [[nodiscard]] int fd() const { return lock_.fd(); }
  [[nodiscard]] const LedgerTerms& terms() const { return terms_; }

  [[nodiscard]] std::string run() const;
  static std::string run_of(const std::string& name) { return name.substr(0, name.find('~')); }

  // One for each id.
  [[nodiscard]] std::vector<LedgerEntry> entries() const;

  void close(const StateDir& home) const;

 private:
  Ledger(sys::Dir dir, sys::FifoLock lock);

  sys::Dir dir_;
  sys::FifoLock lock_;
  sys::Fd file_;
  LedgerTerms terms_;
};

}  // namespace jobhook::job
