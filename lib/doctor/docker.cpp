#include "lib/doctor/docker.h"

#include <fmt/format.h>

#include <filesystem>
#include <optional>
#include <variant>

#include "lib/doctor/wrapper.h"
#include "lib/engine/docker.h"
#include "lib/engine/wrapper.h"
#include "lib/job/engines/buildkit.h"
#include "lib/job/engines/clients.h"
#include "lib/job/engines/engine.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/socket.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::doctor {
namespace {

// What this host's dockerd says, or why there is no answer from it.
std::variant<engine::DockerInfo, std::string> ask_dockerd(const std::optional<std::string>& docker,
                                                          const engine::DockerRuntime& by_file,
                                                          const Scratch& scratch) {
  if (!docker) return "there is no docker client to ask dockerd with";
  try {
    const Output output = scratch.run({*docker, "info", "--format={{json .}}"});
    // Some clients fail and still put the reason in the document.
    engine::DockerInfo info =
        engine::parse_docker_info(output.text.starts_with('{') ? output.text : output.answer(), by_file);
    if (info.host == sys::host_name()) return info;
    return fmt::format("the docker client speaks to the dockerd of {}; run doctor there", info.host);
  } catch (const sys::Error& error) {
    const bool is_closed = job::is_closed_to_user(job::docker_address());
    return fmt::format("dockerd {}: {}", is_closed ? "is closed to this user" : "does not answer",
                       error.what());
  }
}

// The client's help leaves out the flags that it or the daemon is too old for.
bool lacks_annotations(const std::string& docker, const Scratch& scratch) {
  const Output help = scratch.run({docker, "create", "--help"});
  return help.succeeded && !sys::contains(help.text, "--annotation");
}

bool holds_builds() {
  const sys::Fd daemon =
      job::Engine{sys::real_path(job::socket_at(job::docker_address()).value_or(""))}.connect();
  return daemon && job::has_steps_wrapped(sys::peer_of(daemon).pid);
}

}  // namespace

EngineStatus check_docker(Diagnosis& diagnosis, const Scratch& scratch, const std::string& file) {
  const engine::DockerRuntime by_file = engine::docker_runtime(file);
  const bool is_in_file = engine::Wrapper::is_named_by(by_file.program);
  if (!is_in_file && !engine::find_engine_program("dockerd")) return {"docker", Entry::kNone};
  const auto docker = engine::find_engine_program("docker");
  const auto answer = ask_dockerd(docker, by_file, scratch);
  const auto* info = std::get_if<engine::DockerInfo>(&answer);
  const engine::DockerRuntime& runtime = info != nullptr ? info->runtime : by_file;
  if (is_in_file && runtime != by_file) {
    diagnosis.add(
        {"daemon-not-reloaded",
         fmt::format("by {} dockerd runs {}, but the running one still runs {}, or reads another file", file,
                     by_file.program, runtime.program),
         info->is_rootless ? "run `systemctl --user reload docker`"
                           : "run `systemctl reload docker` as root"});
    return {"docker", Entry::kNone, "dockerd has not read its file again"};
  }

  EngineStatus status = check_wrapper(diagnosis, "docker", is_in_file ? file : "`docker info`",
                                      runtime.program, install_remedy("docker", file));
  if (!status.calls_jobhook()) return status;
  if (!is_in_file) status.detail += fmt::format("; {} does not say so, so a restart may end that", file);
  const bool has_annotations = !docker || !lacks_annotations(*docker, scratch);
  if (!has_annotations)
    status.detail += "; this Docker has no --annotation, so containers join only beneath `jobhook run`";
  if (info == nullptr) {
    status.forgo_trial(std::get<std::string>(answer));
  } else if (info->is_rootless == diagnosis.context.user.is_root()) {
    status.forgo_trial("its jobs belong to the user who runs dockerd; run doctor as that user");
  } else {
    status.client = {.kind = engine::Client::Kind::kDocker, .program = {std::filesystem::absolute(*docker)}};
    if (!has_annotations) status.client->beneath = sys::own_executable();
    if (!holds_builds())
      status.detail +=
          "; to hold BuildKit's builds too, dockerd must be restarted as `jobhook install docker` says";
  }
  return status;
}

}  // namespace jobhook::doctor
