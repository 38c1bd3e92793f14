#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "lib/job/model/admission.h"
#include "lib/job/model/tree.h"
#include "lib/job/store/context.h"
#include "lib/job/store/run.h"

namespace jobhook::job {

// One entry into a job, made under the job's lock. Unless it is committed, all that it made is undone.
class Admission {
 public:
  // Joins the job's run, or begins a new one.
  Admission(const Context& context, const Submission& submission, StateDir::Handle home = nullptr);
  // Takes up the reservation that `token` names.
  Admission(const Context& context, const StateDir::Handle& home, std::string_view token);
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission();

  static bool is_reserved(const StateDir::Handle& home, std::string_view token);

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] Run& run() { return run_.value(); }
  [[nodiscard]] Task& task() { return task_.value(); }
  [[nodiscard]] Reservation& reservation() { return std::get<Reservation>(task().role); }
  [[nodiscard]] bool began_run() const { return began_run_; }
  [[nodiscard]] std::string token();

  // Adds a task, and its step if that is new. It lapses if `caller` dies before the claim.
  void reserve(const Submission& submission, bool is_container, std::optional<process::Identity> caller);
  // Lets go of the job's lock for as long as `pause` takes. Refuses if the task has been stopped meanwhile.
  void step_aside(const std::function<void()>& pause);
  // Makes the shared memory that the submission asks for and the run lacks.
  void provide_shared_memory(const Submission& submission, const std::function<Origin()>& origin);

  // Each records the start, commits, and returns the watch lock. The first gives the reservation its role.
  [[nodiscard]] sys::FifoLock claim(Task::Role role, const record::TaskNames& names);
  [[nodiscard]] sys::FifoLock hold();
  // This one records nothing, and starts no clock: the pod's first container does, once its image is there.
  [[nodiscard]] sys::FifoLock hold_for(const Hold::Sandbox& sandbox, const std::string& bundle);
  // Also lets go of the job's lock.
  void commit() { lock_.reset(); }

 private:
  StepState find_or_start_step(const Submission& submission);
  sys::FifoLock start(Task task, const Reservation& reservation, const record::TaskNames& names);

  const Context& context_;
  std::optional<sys::Lock> lock_;
  std::optional<Run> run_;
  std::vector<Run> predecessors_;
  std::optional<Task> task_;
  bool began_run_ = false;
};

}  // namespace jobhook::job
