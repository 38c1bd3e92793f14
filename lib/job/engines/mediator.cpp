#include "lib/job/engines/mediator.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "lib/job/store/escapes.h"
#include "lib/job/store/restarts.h"
#include "lib/job/store/socket_files.h"
#include "lib/sys/names.h"
#include "lib/sys/socket.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

std::string title_of(const ContainerInfo& container) {
  return container.image.empty() ? container.name : fmt::format("{} ({})", container.name, container.image);
}

}  // namespace

void Mediator::serve(const sys::Fd& client) {
  const auto needs_body = [](const http::Request& request) {
    return classify_call(request).kind == ApiCall::Kind::kCreate;
  };
  http::proxy(client, {[&] { return connect(); }, needs_body,
                       [&](http::Request& request) { return prepare(request); }});
}

sys::Fd Mediator::connect() {
  sys::Fd server = engine_.connect();
  if (!server && engine_.is_in_job)
    throw http::StatusError{http::kBadGateway,
                            "jobhook: the job's podman service has exited; try `podman system service`"};
  // In the words that Docker's client has for it, since scripts wait on them.
  if (!server && (errno == ECONNREFUSED || errno == ENOENT)) {
    throw http::StatusError{
        http::kBadGateway,
        fmt::format("Cannot connect to the Docker daemon at unix://{}. Is the docker daemon running?",
                    engine_.path)};
  }
  if (!server)
    throw http::StatusError{http::kBadGateway,
                            fmt::format("dial unix {}: connect: {}", engine_.path, std::strerror(errno))};
  is_other_users_ = sys::peer_uid(server) != ::geteuid();
  return server;
}

// A private podman service is gone by the end, so its containers are left to the podman program.
void Mediator::note(LedgerEntry entry) const {
  if (!is_jobs_socket(engine_.path)) entry.socket = engine_.path;
  entry.commands = commands_above(run_, task_id_);
  if (!entry.id.empty()) ledger_.add(entry);
}

http::Observer Mediator::prepare(http::Request& request) {
  using Kind = ApiCall::Kind;
  const ApiCall call = classify_call(request);
  switch (call.kind) {
    case Kind::kOther:
      break;
    case Kind::kCreate:
      // Here a mistake leaves no container behind.
      config::parse_request(config::own_keys(labels_to_create(request.body)));
      return [this, call](const http::Response& response) {
        note({.id = created_id(response.body), .is_pod = call.is_pod, .is_own = true, .is_new = true});
      };
    case Kind::kStart:
    case Kind::kRestart:
    case Kind::kAttach:
      return prepare_start(call);
    case Kind::kExec:
      check_exec(call);
      break;
    case Kind::kPlayKube: {
      // The containers have no ids until they are made, so they are started in a second step.
      const std::string start = sys::lower(http::parameter_of(request.target, "start").value_or(""));
      const bool must_start = start != "false" && start != "f" && start != "0";  // As Go reads a flag.
      request.target = http::with_parameter(request.target, "start", "false");
      return [this, must_start](const http::Response& response) { start_played_pods(response, must_start); };
    }
    case Kind::kBuild:
      place_build(request);
      break;
    case Kind::kBuildKit:
      record_escape(
          run_, task_id_, "BuildKit",
          {"a BuildKit build",
           "the daemon runs it outside the budget; build before `jobhook run`, or set DOCKER_BUILDKIT=0"});
      break;
    case Kind::kService:
      record_escape(run_, task_id_, "service",
                    {"a swarm service", "the daemon starts its containers; use compose instead"});
      break;
  }
  return {};
}

ContainerInfo Mediator::inspect(const std::string& name, bool is_libpod) const {
  return parse_container_info(engine_.get(container_target(name, is_libpod) + "/json"));
}

// podman starts a pod's infra container with the first of the others.
std::vector<ContainerInfo> Mediator::containers_started_by(const ApiCall& call) const {
  std::vector<ContainerInfo> containers;
  if (!call.is_pod) containers.push_back(inspect(call.name, call.is_libpod));
  if (const std::string name = call.is_pod ? call.name : containers.front().pod; !name.empty()) {
    const PodInfo pod = parse_pod_info(engine_.get(pod_target(name) + "/json"));
    for (const std::string& id : pod.containers) {
      if (call.is_pod || (id == pod.infra && id != containers.front().id))
        containers.push_back(inspect(id, true));
    }
  }
  return containers;
}

http::Observer Mediator::prepare_start(const ApiCall& call) const {
  std::vector<ContainerInfo> containers = containers_started_by(call);
  const bool is_known = !containers.empty() && std::ranges::count(containers, "", &ContainerInfo::id) == 0;
  std::erase_if(containers, [&](const ContainerInfo& container) {
    if (container.id.empty()) return true;
    if (!has_run_in(run_, container.id) &&
        (has_run_outside(container.last, run_.state) || is_left_outside(run_, container.id))) {
      leave_outside(run_, container.id);
      return true;
    }
    const bool is_restarted =
        call.kind == ApiCall::Kind::kRestart && (call.is_pod || &container == containers.data());
    return container.last.is_running && !is_restarted;
  });
  for (const ContainerInfo& container : containers) {
    note({.id = container.id, .may_run_outside = true});
    expect_container(run_, task_id_, container.id, config::own_keys(container.labels));
  }
  return [this, call, containers, is_known](const http::Response& response) {
    for (const ContainerInfo& container : containers) confirm_start(container, call, response.is_success());
    if (!is_known && response.is_success())
      record_escape(run_, task_id_, call.name,
                    {"container " + call.name, "its engine did not say which container that is"});
  };
}

void Mediator::confirm_start(const ContainerInfo& before, const ApiCall& call, bool has_succeeded) const {
  const std::string& id = before.id;
  if (is_left_outside(run_, id)) return note({.id = id, .is_own = false, .may_run_outside = false});
  if (has_run_in(run_, id)) return note({.id = id, .is_own = true, .may_run_outside = false});
  // It may have run and been removed by now.
  const ContainerInfo after = inspect(id, call.is_libpod);
  if (after.id.empty() ? !has_succeeded : after.last.started_at == before.last.started_at) {
    // After an attach, the start may already be on its way.
    if (call.kind != ApiCall::Kind::kAttach) forget_expected(run_, id);
    return note({.id = id, .may_run_outside = false});
  }
  note({.id = id, .is_own = true});
  record_escape(run_, task_id_, id, unheld_container(title_of(before), is_other_users_));
}

void Mediator::start_played_pods(const http::Response& response, bool must_start) const {
  const std::vector<std::string> pods = played_pods(response.body);
  for (const std::string& pod : pods) note({.id = pod, .is_pod = true, .is_own = true, .is_new = true});
  for (const std::string& pod : must_start ? pods : std::vector<std::string>{}) {
    const http::Observer confirm = prepare_start({ApiCall::Kind::kStart, true, true, pod});
    // Init containers run to their end meanwhile.
    const http::Response started = engine_.call("POST", pod_target(pod) + "/start").wait(sys::now() + 24h);
    confirm(started);
    if (!started.is_success())
      throw http::StatusError{http::kBadGateway,
                              fmt::format("starting pod {}: {}", pod, sys::trim(started.body))};
  }
}

void Mediator::check_exec(const ApiCall& call) const {
  const ContainerInfo container = inspect(call.name, call.is_libpod);
  if (!container.last.is_running || has_run_in(run_, container.id)) return;
  record_escape(run_, task_id_, container.id, unheld_exec(title_of(container)));
}

// Puts the containers of a build's RUN instructions beneath the cgroup of the command's own task.
void Mediator::place_build(http::Request& request) const {
  if (engine_.is_in_job) return;  // They descend from the command's watcher, which finds them.
  const auto escape = [&](const char* why) { record_escape(run_, task_id_, why, {"an image build", why}); };
  if (is_other_users_)
    return escape(
        "it ran outside the budget, since its engine is another user's; use `sudo jobhook run --run-as "
        "\"$USER\"`");
  if (!http::parameter_of(request.target, "cgroupparent").value_or("").empty())
    return escape("it asked for a cgroup outside the budget; leave out --cgroup-parent");
  const auto task = run_.task(task_id_);
  const auto parent = task && task->placement().is<InJob>()
                          ? build_parent(parse_engine_info(engine_.get("/info"), engine_.get("/version")),
                                         run_.state.tree.value(), task->level, "build_" + sys::random_id(6))
                          : std::nullopt;
  if (!parent)
    return escape(
        "the job has no cgroup that its engine can use; try `podman build`, or --engine-socket podman");
  request.target = http::with_parameter(request.target, "cgroupparent", *parent);
}

}  // namespace jobhook::job
