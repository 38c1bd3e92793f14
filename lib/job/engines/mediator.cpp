#include "lib/job/engines/mediator.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "lib/job/store/escapes.h"
#include "lib/job/store/socket_files.h"
#include "lib/sys/socket.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

std::string title_of(const ContainerInfo& container) {
  return container.image.empty() ? container.name : fmt::format("{} ({})", container.name, container.image);
}

}  // namespace

void Mediator::serve(const sys::Fd& client) {
  const auto wants_body = [](const http::Request& request) {
    return classify_call(request).kind == ApiCall::Kind::kCreate;
  };
  http::proxy(client, {[&] { return connect(); }, wants_body,
                       [&](http::Request& request) { return prepare(request); }});
  if (builds_) builds_->close();
}

sys::Fd Mediator::connect() {
  sys::Fd server = engine_.connect();
  if (!server && is_jobs_socket(engine_.path()))
    throw http::StatusError{http::kBadGateway,
                            "jobhook: the job's podman service has exited; try `podman system service`"};
  // In the words that Docker's client has for it, since scripts wait on them.
  if (!server && (errno == ECONNREFUSED || errno == ENOENT)) {
    throw http::StatusError{
        http::kBadGateway,
        fmt::format("Cannot connect to the Docker daemon at unix://{}. Is the docker daemon running?",
                    engine_.path())};
  }
  if (!server)
    throw http::StatusError{http::kBadGateway,
                            fmt::format("dial unix {}: connect: {}", engine_.path(), std::strerror(errno))};
  const sys::Peer listener = sys::peer_of(server);
  is_other_users_ = listener.account.uid != jobs_user_;
  builds_.emplace(engine_, listener.pid, is_other_users_, ask_);
  return server;
}

void Mediator::note_made(const std::string& id, LedgerEntry::Kind kind) const {
  if (!id.empty()) ask_(LedgerEntry{.id = id, .kind = kind, .is_own = true, .is_new = true});
}

http::Handling Mediator::prepare(http::Request& request) {
  using Kind = ApiCall::Kind;
  using Made = LedgerEntry::Kind;
  const ApiCall call = classify_call(request);
  const auto noting = [this](Made kind) -> http::Handling {
    return {[this, kind](const http::Response& response) { note_made(created_id(response.body), kind); }};
  };
  switch (call.kind) {
    case Kind::kOther:
      break;
    case Kind::kCreate:
      // Here a mistake leaves no container behind.
      config::parse_request(config::own_keys(labels_to_create(request.body)));
      return noting(call.is_pod ? Made::kPod : Made::kContainer);
    case Kind::kNetwork:
      return noting(Made::kNetwork);
    case Kind::kStart:
    case Kind::kRestart:
    case Kind::kAttach:
      return {prepare_start(call)};
    case Kind::kExec:
      check_exec(call);
      break;
    case Kind::kPlayKube:
      return {prepare_play(request)};
    case Kind::kBuild:
      builds_->place(request);
      break;
    case Kind::kBuildKit:
      return builds_->prepare_build(request);
    case Kind::kSession:
      return {.reverses_roles = true};
    case Kind::kSolve:
      return builds_->prepare_solve(SolveCall::kControl);
    case Kind::kGatewaySolve:
      return builds_->prepare_solve(SolveCall::kGateway);
    case Kind::kGatewayContainer:
      builds_->note_unmarked();
      break;
    case Kind::kService:
      ask_(Report{"service", {"a swarm service", "the daemon starts its containers; use compose instead"}});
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
  std::vector<ContainerInfo> expected;
  for (const ContainerInfo& container : containers) {
    const bool is_restarted =
        call.kind == ApiCall::Kind::kRestart && (call.is_pod || &container == containers.data());
    if (!container.id.empty() && ask_(Expect{container.id, config::own_keys(container.labels), container.last,
                                             is_restarted, container.is_reaper()}) == true)
      expected.push_back(container);
  }
  return [this, call, expected, is_known](const http::Response& response) {
    for (const ContainerInfo& container : expected) confirm_start(container, call, response);
    if (!is_known && response.is_success())
      ask_(Report{call.name, {"container " + call.name, "its engine did not say which container that is"}});
  };
}

void Mediator::confirm_start(const ContainerInfo& before, const ApiCall& call,
                             const http::Response& response) const {
  const std::string& id = before.id;
  if (const Standing standing = ask_(AskStanding{id}); standing != Standing::kUnknown) {
    ask_(LedgerEntry{.id = id, .is_own = standing == Standing::kInJob, .may_run_outside = false});
    return;
  }
  if (response.status == 0) return;  // It may yet start.
  // It may have run and been removed by now.
  const ContainerInfo after = inspect(id, call.is_libpod);
  if (after.id.empty() ? !response.is_success() : after.last.started_at == before.last.started_at) {
    // After an attach, the start may already be on its way.
    if (call.kind != ApiCall::Kind::kAttach) ask_(Forget{id});
    ask_(LedgerEntry{.id = id, .may_run_outside = false});
  } else {
    ask_(LedgerEntry{.id = id, .is_own = true});
    ask_(Report{id, unheld_container(title_of(before), is_other_users_)});
  }
}

// The containers have no ids until they are made, so they are started in a second step.
http::Observer Mediator::prepare_play(http::Request& request) const {
  if (request.is_http2) {
    ask_(Report{"kube play", {"the pods of a Kubernetes file", kWhyHttp2}});
    return {};
  }
  const std::string start = sys::lower(http::parameter_of(request.target, "start").value_or(""));
  const bool must_start = start != "false" && start != "f" && start != "0";  // As Go reads a flag.
  request.target = http::with_parameter(request.target, "start", "false");
  return [this, must_start](const http::Response& response) { start_played_pods(response, must_start); };
}

void Mediator::start_played_pods(const http::Response& response, bool must_start) const {
  const std::vector<std::string> pods = played_pods(response.body);
  for (const std::string& pod : pods) note_made(pod, LedgerEntry::Kind::kPod);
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
  if (!container.last.is_running || container.id.empty() ||
      ask_(AskStanding{container.id}) == Standing::kInJob)
    return;
  ask_(Report{container.id, unheld_exec(title_of(container))});
}

}  // namespace jobhook::job
