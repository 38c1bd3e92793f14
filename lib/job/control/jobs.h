#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/job/store/context.h"
#include "lib/job/store/copies.h"
#include "lib/job/store/run.h"
#include "lib/record/history.h"

// What a user does to a job as a whole. Each refuses a job or step that is not running.
namespace jobhook::job {

// What a search for a running job throws if root runs it for this user.
class RootsJob : public sys::Refusal {
 public:
  explicit RootsJob(const RootsRun& its);
  std::shared_ptr<const RootsRun> run;
};

// Starts a job that is held until it is ended or its owner exits.
void create_job(const Context& context, config::Request request, std::optional<pid_t> owner,
                const std::optional<Reader>& reader, const std::optional<record::Peaks>& history);

// Once dead processes' work is finished. Nothing if the job, or its run with that id, is not running. Of
// several runs with no id, it is the one that encloses this process, and else they are refused.
std::optional<Run> find_running_job(const Context& context, const std::string& job,
                                    const std::optional<std::string>& id);
Run require_running_job(const Context& context, const std::string& job, const std::optional<std::string>& id);
// The same choice for a reader of records. Nothing unless the job has several runs now.
std::optional<std::string> run_among_several(const sys::User& user, const std::string& job);

// If another release has started the job, this process becomes that release's `jobhook COMMAND JOB`.
void hand_over_if_foreign(const Context& context, const std::string& job, const char* command);

void end_job(Run& run, std::optional<std::chrono::milliseconds> most_grace);

// For a job, or its run with that id, that has ended.
void wait_for_engines(const Context& context, const std::string& job, const std::optional<std::string>& id);
// With no signal: SIGTERM, then SIGKILL after the grace time, and it waits for that.
void kill_job(Run& run, const std::optional<std::string>& step, std::optional<int> signal);

// The tasks that are running, and the extern step: of one step or, with none named, of all.
std::vector<Task> running_tasks(const Run& run, const std::optional<std::string>& step);

}  // namespace jobhook::job
