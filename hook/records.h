#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hook/command.h"
#include "lib/report/history.h"
#include "lib/report/profile.h"
#include "lib/report/verdict.h"

// What the commands that read records share.
namespace jobhook::hook {

// The records of one job or, with none named, of all, once any teardown in progress has finished.
report::Store settled_store(const job::Context& context, const std::optional<std::string>& job);

// A job's name as it is stored, if the argument was given.
std::optional<std::string> job_named(const std::optional<std::string>& argument);

// The id that --run names; nothing for "latest".
std::optional<std::string> run_named(const std::string& argument);

// For a command that acts on a running job.
void declare_run_option(CLI::App& arguments, std::string& run);

// The run that `report` shows, with what earlier ones add to its advice.
report::RunRecord run_to_report(const job::Context& context, const std::optional<std::string>& job,
                                const std::optional<std::string>& id, bool keeps_samples, bool advises);

// The id of the Slurm job that a job is named after, if it is.
std::optional<std::string> slurm_id_in(const std::string& job);
inline bool is_slurm_job(const std::string& job) { return slurm_id_in(job).has_value(); }
// The jobs of the Slurm array that has this name. One of them has it too, and means itself by it.
std::vector<std::string> members_meant_by(const report::Store& store, const std::string& job);
// The run with this id alone: with no other host's, and no other part of an allocation.
std::optional<report::RunRecord> own_part(const report::Store& store, const std::string& job,
                                          const std::string& id);
// Of several that are running, the one that encloses this process. An allocation's are all one.
std::optional<std::string> run_meant(const job::Context& context, const std::string& job,
                                     const std::optional<std::string>& id);

// Says that the job, or its run, has no record, and what to try.
std::string no_record_text(const job::Context& context, const report::Store& store, const std::string& job,
                           const std::optional<std::string>& run);

// The job's run, followed by those before it, up to `count` in all. Refuses if there is none.
std::vector<report::RunRecord> require_runs(const job::Context& context, const report::Store& store,
                                            const std::string& job, const std::optional<std::string>& run,
                                            size_t count);

// For tables. A pipe has room for all.
size_t output_width();

void print_warning(const std::string& message);

struct CheckOutput {
  std::FILE* file = stdout;
  bool is_quiet = false;  // If the job passes.
  int exit_code = 0;      // Of the command that `run` ran.
  bool was_stopped = false;
  record::Scope scope;
  bool is_own_run = false;  // `jobhook run` is judging its command.
};
struct Baseline {
  report::Profile profile;
  double most_percent = 0;
};
// What `check` and `run --check` can both be told.
struct CheckFlags {
  std::optional<std::string> baseline;
  std::string max_growth = "20%";
  std::vector<std::string> ignored;

  void declare(CLI::App& app);
  [[nodiscard]] bool any() const { return baseline || !ignored.empty(); }
};
struct Criteria {
  explicit Criteria(const CheckFlags& flags);

  std::optional<Baseline> baseline;
  report::Excused excused;
};

struct CheckResult {
  int status = kSuccess;
  bool has_told = false;  // Of a finding or an escape.
};

// What `jobhook check` does. `run` is an id or "latest", or empty for every run.
CheckResult check_job(const job::Context& context, const std::string& job, const std::string& run,
                      const CheckOutput& output, const Criteria& criteria);

}  // namespace jobhook::hook
