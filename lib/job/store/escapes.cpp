#include "lib/job/store/escapes.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr std::string_view kEscapePrefix = "escaped.";
constexpr std::ptrdiff_t kMostEscapes = 100;

std::string escape_file(const std::string& key) { return std::string{kEscapePrefix} + sys::label(key); }
std::string outside_key(const std::string& key) { return "outside " + key; }

// Several processes may do so at once.
void mark_escape(const Run& run, const std::string& key) {
  const sys::Fd made = run.dir().open_file(escape_file(key), O_WRONLY | O_CREAT);
}

void record_in_other_job(const Run& run, const std::string& task_id, const std::string& key,
                         const std::string& what, const std::string& job) {
  if (job.starts_with(kTrialPrefix)) return leave_outside(run, key);
  record_escape(run, task_id, outside_key(key),
                {what, fmt::format("it named another job, {}; leave that name out", sys::quote(job))});
}

}  // namespace

void record_escape(const Run& run, const std::string& task_id, const std::string& key,
                   record::Escape escape) {
  // Each command is judged by its own, so another's must not stand for them or crowd them out.
  const std::string prefix = fmt::format("told.{:016x}.", sys::stable_hash(task_id));
  const auto is_its = [&](const std::string& name) { return name.starts_with(prefix); };
  if (!run.exists() || run.dir().has(prefix + sys::label(key))) return;
  if (const auto task = run.task(task_id)) escape.from = {task->step, task->number.value()};
  if (std::ranges::count_if(run.dir().names(), is_its) < kMostEscapes) run.record(escape);
  const sys::Fd told = run.dir().open_file(prefix + sys::label(key), O_WRONLY | O_CREAT);
  mark_escape(run, key);
}

bool has_escaped(const Run& run, const std::string& key) { return run.dir().has(escape_file(key)); }

void record_container_in_other_job(const Run& run, const std::string& task_id, const std::string& id,
                                   const std::string& job) {
  record_in_other_job(run, task_id, id, fmt::format("container {}", id.substr(0, 12)), job);
}

void record_command_in_other_job(const Run& run, const std::string& task_id, const std::string& job) {
  record_in_other_job(run, task_id, job, "a `jobhook run`", job);
}

void leave_outside(const Run& run, const std::string& id) { mark_escape(run, outside_key(id)); }
bool is_left_outside(const Run& run, const std::string& id) { return has_escaped(run, outside_key(id)); }

record::Escape unheld_exec(const std::string& container) {
  return {.what = "a command in container " + container,
          .why = "that container is not the job's; start it in the job",
          .kind = record::Escape::kExec};
}

record::Escape unheld_container(const std::string& name, bool is_other_users) {
  return {"container " + name,
          is_other_users ? kWhyOtherUsers
                         : "it ran outside the budget, since its engine does not call jobhook; see `jobhook "
                           "install` and `jobhook doctor`"};
}

}  // namespace jobhook::job
