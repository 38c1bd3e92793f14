#pragma once

#include "lib/job/start/applicant.h"
#include "lib/job/state/run.h"

namespace jobhook::job {

// One entry into a job, made under the job's lock. Unless it is committed, all that it made is undone.
class Admission {
 public:
  // Joins the job's run, or begins a new one.
  Admission(const Context& context, const Applicant& applicant);
  // Takes up the reservation that `token` names.
  Admission(const Context& context, std::string_view token);
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission();

  static bool is_reserved(const StateDir::Handle& home, std::string_view token);

  [[nodiscard]] Run& run() { return run_.value(); }
  [[nodiscard]] TaskState& task() { return task_.value(); }
  [[nodiscard]] bool began_run() const { return began_run_; }
  [[nodiscard]] std::string token();

  // Adds the applicant's task, and its step if that is new. It lapses if `asker` dies before the claim.
  void reserve(const Applicant& applicant, Kind kind, std::optional<process::Identity> asker);
  void hold(const Applicant& applicant);

  // Turns the reservation into a task and records its start. The post is for its watcher.
  [[nodiscard]] sys::Post claim();
  // Also lets go of the lock.
  void commit();

 private:
  void join_or_begin(const Applicant& applicant);
  StepState find_or_start_step(const Applicant& applicant);

  const Context& context_;
  std::optional<sys::Lock> lock_;
  std::optional<Run> run_;
  std::optional<Run> predecessor_;
  std::optional<TaskState> task_;
  bool began_run_ = false;
};

}  // namespace jobhook::job
