#include "lib/job/start/admission.h"

#include "lib/job/end/teardown.h"
#include "lib/job/start/terms.h"
#include "lib/job/state/restarts.h"
#include "lib/record/log.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// A token is RUN~TASK~SECRET. It comes back in an annotation, so it is no path until it has been checked.
std::optional<TaskRef> reference_in(std::string_view token) {
  const auto parts = sys::split(token, "~");
  const auto is_name = [](std::string_view part) { return !part.starts_with('.') && part.size() < NAME_MAX; };
  if (parts.size() != 3 || sys::contains(token, "/") || !std::ranges::all_of(parts, is_name))
    return std::nullopt;
  return TaskRef{std::string{parts[0]}, std::string{parts[1]}};
}

std::optional<TaskState> reserved_task(const std::optional<Run>& run, const TaskRef& ref,
                                       std::string_view token) {
  auto task = run ? run->task(ref.task) : std::nullopt;
  if (task && !(task->is_reservation() && token.ends_with("~" + task->secret))) task.reset();
  return task;
}

bool is_open(const Run& run) {
  if (run.state.is_ending || (run.state.owner && !process::is_running(*run.state.owner))) return false;
  return std::ranges::any_of(run.task_ids(), [&](const std::string& id) {
    const auto task = run.task(id);
    return task && is_live(run, *task);
  });
}

std::optional<sys::Instant> deadline_of(const config::StepOptions& options) {
  return options.time ? std::optional{sys::now() + *options.time} : std::nullopt;
}

record::TaskStart start_event(const RunState& run, const TaskState& task) {
  record::TaskStart event{.step = task.step,
                          .task = task.number.value(),
                          .container = task.container,
                          .command = task.command,
                          .rank = task.rank,
                          .pid = task.init.value().pid};
  event.enforcement["memory"] = task.is_sampled() ? "sampled" : "kernel";
  const char* others = task.placement == Placement::kUnderTask ? "kernel" : "none";
  if (run.options.pids) event.enforcement["pids"] = others;
  if (run.options.cpus) event.enforcement["cpus"] = others;
  if (task.placement != Placement::kNoCgroup) event.tracking.emplace_back("cgroup");
  if (const auto& marks = task.marks) {
    if (task.has_own_pids) event.tracking.emplace_back("pid-namespace");
    if (marks->mount_namespace) event.tracking.emplace_back("mount-namespace");
    if (marks->gid) event.tracking.emplace_back("gid");
    event.tracking.emplace_back("process-tree");
  }
  return event;
}

}  // namespace

Admission::Admission(const Context& context, const Applicant& applicant) : context_{context} {
  join_or_begin(applicant);
}

Admission::Admission(const Context& context, std::string_view token) : context_{context} {
  const auto ref = reference_in(token);
  auto run = ref ? Run::open(StateDir::find(context.user), ref->run) : std::nullopt;
  if (run) lock_ = run->lock();
  task_ = ref ? reserved_task(run, *ref, token) : std::nullopt;
  if (!task_) {
    sys::refuse(
        "this container's place in its job has lapsed or was used; pass its configuration through `jobhook "
        "precreate` just before each start");
  }
  run_ = std::move(run);
}

Admission::~Admission() {
  if (lock_ && run_) {
    record::attempt([&] {
      // Under its lock, so that nobody joins a run that is only half made.
      if (began_run_) {
        run_->state.is_ending = true;
        run_->save();
      }
      lock_.reset();
      if (task_) return withdraw(*run_, *task_);
      finish_if_idle(*run_);
    });
  }
  lock_.reset();
  if (predecessor_) record::attempt([&] { drop_lapsed_reservations(*predecessor_); });
}

bool Admission::is_reserved(const StateDir::Handle& home, std::string_view token) {
  const auto ref = reference_in(token);
  return ref && reserved_task(Run::open(home, ref->run), *ref, token);
}

void Admission::join_or_begin(const Applicant& applicant) {
  const std::string& job = applicant.request.job.value();
  const auto home = StateDir::make(context_.user);
  lock_ = home->lock_job(sys::label(job));
  auto run = Run::current(home, job);
  const bool can_join = run && is_open(*run);
  if (applicant.only_run && !(can_join && run->name() == *applicant.only_run)) {
    sys::refuse(
        "job {} has ended, so nothing more can start or restart in it; start this from a new `jobhook run`",
        sys::quote(job));
  }
  if (can_join) {
    if (applicant.must_begin)
      sys::refuse("job {} is already running; end it first, or choose another name", sys::quote(job));
    if (!applicant.may_join) {
      sys::refuse(
          "job {} is already running, and annotations may not join it; add \"join\" to the `allow` setting",
          sys::quote(job));
    }
    refuse_other_terms(run->state, applicant.request.job_options);
    run_ = std::move(run);
    return;
  }
  RunState state = new_run(context_, applicant);
  // A dead owner's run is left for its watchers, which have yet to stop its tasks.
  if (run && !run->state.is_ending && !run->state.owner) {
    run->state.is_ending = true;
    run->save();
  }
  predecessor_ = std::move(run);
  run_ = Run::create(home, std::move(state));
  began_run_ = true;
}

StepState Admission::find_or_start_step(const Applicant& applicant) {
  auto name = applicant.request.step;
  if (!name) name = config::parse_request(context_.settings.defaults).step;
  while (!name) {
    const std::string number = std::to_string(run().state.next_step++);
    if (run().step(number)) continue;
    name = number;
    // It only shortens the next search.
    if (!began_run_) run().save();
  }
  auto step = run().step(*name);
  if (!step) return new_step(context_, applicant, *name);
  if (step->name != *name)
    sys::refuse("the step names {} and {} can't be told apart; choose another", sys::quote(*name),
                sys::quote(step->name));
  if (step->is_stopped) {
    sys::refuse("step {} of job {} was stopped by a limit or its owner's exit; use another step",
                sys::quote(*name), sys::quote(run().state.job));
  }
  refuse_other_terms(*step, applicant.request.step_options);
  return *step;
}

void Admission::reserve(const Applicant& applicant, Kind kind, std::optional<process::Identity> asker) {
  const config::Request& request = applicant.request;
  StepState step = find_or_start_step(applicant);
  const int number = step.next_task++;
  run().save(step);
  task_ = TaskState{.id = task_id(step.name, number),
                    .kind = kind,
                    .step = step.name,
                    .number = number,
                    .rank = request.rank,
                    .launch = applicant.launch,
                    .is_inherited = applicant.is_inherited,
                    .secret = sys::random_id(16),
                    .asker = std::move(asker),
                    .since = sys::now(),
                    .extern_pids = request.extern_pids,
                    .trace = request.trace};
  run().save(*task_);
}

void Admission::hold(const Applicant& applicant) {
  task_ = TaskState{.id = kHoldId, .kind = Kind::kHold, .trace = applicant.request.trace};
}

std::string Admission::token() { return fmt::format("{}~{}~{}", run().name(), task().id, task().secret); }

sys::Post Admission::claim() {
  Run& run = this->run();
  TaskState claimed = task();
  if (claimed.stop) sys::refuse("job {} was stopped while this task was starting", sys::quote(run.state.job));
  sys::Post::create(run.dir(), post_of(claimed.id));
  auto post = sys::Post::take(run.dir(), post_of(claimed.id));
  if (!post) sys::fail("cannot take the watch of task {}: another process has it", claimed.id);

  // Each start is recorded before it is marked so: a crash between the two repeats it, which is harmless.
  std::vector<Json> lines;
  if (!std::exchange(run.state.is_recorded, true)) lines.push_back(record::to_line(start_event(run.state)));
  for (const auto& segment : std::exchange(run.state.unrecorded_segments, {}))
    lines.push_back(record::to_line(segment));
  const bool run_changed = !lines.empty();
  auto step = claimed.kind == Kind::kHold ? std::nullopt : run.step(claimed.step);
  const bool step_is_new = step && !std::exchange(step->is_recorded, true);
  if (step_is_new) lines.push_back(record::to_line(start_event(*step)));
  if (step) lines.push_back(record::to_line(start_event(run.state, claimed)));
  run.record(lines);
  if (!run.state.deadline) run.state.deadline = deadline_of(run.state.options);
  if (run_changed) run.save();
  if (step_is_new) {
    step->deadline = deadline_of(step->options);
    run.save(*step);
  }

  claimed.secret.clear();
  claimed.since = sys::now();
  run.save(claimed);
  task_ = claimed;
  if (claimed.container)
    run.home()->add_to_index(container_key(*claimed.container), {run.name(), claimed.id});
  note_for_restart(run, claimed);
  return std::move(*post);
}

void Admission::commit() { lock_.reset(); }

}  // namespace jobhook::job
