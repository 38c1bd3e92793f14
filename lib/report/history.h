#pragma once

#include <functional>
#include <memory>

#include "lib/report/store.h"

namespace jobhook::report {

// Is told of a record or folder that can't be read, and is skipped.
using Complain = std::function<void(const std::string& why)>;

// One job's runs, newest first, each merged across hosts. A record is read only when it may be wanted.
class History {
 public:
  History(const Store& store, std::vector<Entry> entries);

  // When the next run's newest part started; nothing if no run is left.
  [[nodiscard]] std::optional<sys::WallTime> next_start() const;
  // Nothing if its record has been removed. A record that makes this throw is not tried again.
  std::optional<RunRecord> take();

 private:
  struct Host {
    std::vector<Entry> entries;         // Oldest first.
    std::unique_ptr<RunRecord> newest;  // The last of them, if it has been read.
  };

  [[nodiscard]] size_t newest_host() const;
  std::optional<RunRecord> pop_record(Host& host);
  std::optional<RunRecord> pop(Host& host);
  bool newest_belongs_to(Host& host, const RunRecord& run);

  const Store* store_;
  std::vector<Host> hosts_;
};

// The job's run with this id, on whichever host; with no id, its latest.
std::optional<RunRecord> find_run(const Store& store, const std::string& job,
                                  const std::optional<std::string>& id);
// The same, followed by the runs before it, up to `count` in all.
std::vector<RunRecord> find_runs(const Store& store, const std::string& job,
                                 const std::optional<std::string>& id, size_t count);

struct Selection {
  std::optional<std::string> job;
  sys::WallTime since;  // Of the start.
  sys::WallTime until = sys::WallTime::max();
  bool latest_of_each_job = false;
};

// Visits runs, newest first, for as long as `visit` returns true.
void each_run(const Store& store, const Selection& selection, const Complain& complain,
              const std::function<bool(RunRecord)>& visit);

// The name of the job that is this task of a Slurm array, as in "slurm-7_1", or else `name` itself.
std::string job_with_alias(const Store& store, const std::string& name);

// The names of the jobs that are members of the Slurm array with this name, if it is one.
std::vector<std::string> members_of_array(const Store& store, const std::string& name);
// The runs that have watched the steps which an srun in this run has asked for.
std::vector<RunRecord> steps_asked_by(const Store& store, const RunRecord& run);

// "; did you mean ...?" with the nearest recorded name, or nothing.
std::string suggest_job(const Store& store, const std::string& job);

}  // namespace jobhook::report
