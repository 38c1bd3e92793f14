#include "lib/job/engines/builds.h"

#include <utility>

#include "lib/job/store/escapes.h"
#include "lib/job/store/socket_files.h"

namespace jobhook::job {

void Builds::escape(const char* what, const std::string& why) const {
  ask_(Report{why, {.what = what, .why = why, .kind = record::Escape::kBuild}});
}

void Builds::place(http::Request& request) const {
  if (is_jobs_socket(engine_.path())) return;  // They descend from the command's watcher, which finds them.
  constexpr const char* kWhat = "an image build";
  if (is_other_users_) return escape(kWhat, kWhyOtherUsers);
  if (request.is_http2) return escape(kWhat, kWhyHttp2);
  if (!http::parameter_of(request.target, "cgroupparent").value_or("").empty())
    return escape(kWhat, "it asked for a cgroup outside the budget; leave out --cgroup-parent");
  const Json answer = ask_(parse_engine_info(engine_.get("/info"), engine_.get("/version")));
  const Json& parent = answer.at("parent");
  if (parent.is_null())
    return escape(
        kWhat,
        "the job has no cgroup that its engine can use; try `podman build`, or --engine-socket podman");
  request.target = http::with_parameter(request.target, "cgroupparent", parent.get<std::string>());
  // The daemon makes these containers itself, so no ledger has them.
  if (answer.at("removes") == true) request.target = http::with_parameter(request.target, "forcerm", "1");
}

const std::optional<std::string>& Builds::mark() {
  if (!std::exchange(has_asked_, true) && !is_other_users_) ask_(AskMark{listener_}).get_to(mark_);
  return mark_;
}

Json Builds::last_step() const { return ask_(AskLastStep{data_root_in(engine_.get("/info"))}); }

void Builds::note_unmarked() {
  if (!last_step_) last_step_ = last_step();
}

void Builds::settle() {
  if (!last_step_) return;
  if (last_step_->is_null() || *last_step_ != last_step()) {
    escape("a BuildKit build",
           is_other_users_ ? kWhyOtherUsers
           : mark()
               ? "its steps could not be told from those of other builds; build it from a Dockerfile"
               : "dockerd runs its steps without jobhook; use `jobhook install docker`, and restart dockerd");
  }
  if (open_ == 0) last_step_.reset();
}

http::Observer Builds::open() {
  ++open_;
  return [this](const http::Response&) {
    --open_;
    settle();
  };
}

http::Handling Builds::prepare_build(http::Request& request) {
  if (request.is_http2 || mark_build_target(request.target, mark()) == Marking::kUnmarked) note_unmarked();
  return {.observer = open(), .reads_body = false};
}

http::Handling Builds::prepare_solve(SolveCall call) {
  return {.observer = call == SolveCall::kControl ? open() : http::Observer{},
          .edit = [this, call](std::string& piece, size_t room) {
            if (mark_solve(piece, call, mark(), room) == Marking::kUnmarked) note_unmarked();
          }};
}

void Builds::close() {
  settle();
  if (mark_) ask_(Forget{*mark_});
}

}  // namespace jobhook::job
