#include "lib/doctor/containerd.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "lib/doctor/wrapper.h"
#include "lib/engine/containerd_config.h"
#include "lib/engine/toml.h"
#include "lib/engine/wrapper.h"
#include "lib/sys/error.h"
#include "lib/sys/json.h"
#include "lib/sys/text.h"

namespace jobhook::doctor {
namespace {

using engine::ContainerdFile;

// What containerd makes of the file and its imports; null if it is not installed.
Json dump_config(const std::string& file, const Scratch& scratch) {
  const auto containerd = engine::find_engine_program("containerd");
  if (!containerd) return nullptr;
  // Older releases match a relative pattern in `imports` against their working directory, which is / for a
  // service.
  const Output dump =
      scratch.run({std::filesystem::absolute(*containerd), "--config", file, "config", "dump"},
                  [] { std::filesystem::current_path("/"); });
  if (!dump.succeeded)
    sys::refuse("containerd can't load {}: {}; correct it and try again", file,
                engine::reason_in(dump.errors));
  return engine::parse_toml(dump.text, fmt::format("containerd's dump of {}", file)).values;
}

// Only a CRI client could ask the running containerd for its settings. It makes its socket when it starts.
void check_restart(Diagnosis& diagnosis, const ContainerdFile& source, const std::string& socket) {
  std::error_code gone;
  const auto started = std::filesystem::last_write_time(socket, gone);
  if (gone || std::filesystem::last_write_time(source.path, gone) <= started) return;
  diagnosis.add({"daemon-not-reloaded",
                 fmt::format("{} has changed since containerd started, so pods may get no job", source.path),
                 "run `systemctl restart containerd` as root"});
}

// Throws if this user can't start containers with it now.
engine::Words connect_ctr(const std::string& socket, const Scratch& scratch) {
  if (::access(socket.c_str(), W_OK) != 0) {
    if (errno == ENOENT) sys::fail("containerd is not running: there is no {}", socket);
    sys::fail("containerd is closed to this user: {} can't be opened", socket);
  }
  if (::geteuid() != 0) sys::fail("its jobs belong to root; run doctor as root");
  const auto ctr = engine::find_engine_program("ctr");
  if (!ctr) sys::fail("there is no ctr to start it with");
  const Output version = scratch.run({*ctr, "--address", socket, "version"});
  if (!version.succeeded) sys::fail("containerd does not answer: {}", engine::reason_in(version.errors));
  return {std::filesystem::absolute(*ctr), "--address", socket};
}

}  // namespace

EngineStatus check_containerd(Diagnosis& diagnosis, const Scratch& scratch, const std::string& file) {
  // A file that can't call jobhook is no concern here, whatever is wrong with it.
  const std::string text = engine::read_engine_file(file).value_or("");
  if (!sys::contains(text, "jobhook-runtime") && !sys::contains(text, "imports"))
    return {"containerd", Entry::kNone};
  const std::vector<ContainerdFile> files = engine::containerd_files(file);
  const auto source = std::find_if(files.rbegin(), files.rend(), std::mem_fn(&ContainerdFile::names_wrapper));
  if (source == files.rend()) return {"containerd", Entry::kNone};

  const Json dump = dump_config(file, scratch);
  const Json& in_force = dump.is_null() ? source->config : dump;
  if (const auto cause = engine::why_not_in_force(dump.is_null() ? std::vector{*source} : files, in_force)) {
    diagnosis.add(Finding::from_message("not-in-force", *cause));
    return {"containerd", Entry::kNone, "jobhook's settings have no effect"};
  }
  const std::string remedy = install_remedy("containerd", source->path, source->path == file);
  if (!engine::passes_pod_annotations(in_force, file)) {
    diagnosis.add(
        {"no-pod-annotations",
         fmt::format(
             "no pod can name its job: by {}, the default runtime's pod_annotations lack \"io.jobhook.*\"",
             source->path),
         remedy});
  }
  const std::string runtime = engine::cri_runtime(in_force, file);
  EngineStatus status = check_wrapper(diagnosis, "containerd", source->path, runtime, remedy);
  if (!status.calls_jobhook()) return status;
  const std::string socket = engine::containerd_socket(in_force, file);
  try {
    status.client = {engine::Client::Kind::kCtr, connect_ctr(socket, scratch), runtime};
    check_restart(diagnosis, *source, socket);
  } catch (const sys::Error& error) {
    status.forgo_trial(error.what());
  }
  return status;
}

void carry_out_confirmed(engine::Plan& plan, const std::string& file, const Scratch& scratch) {
  engine::carry_out(plan);
  std::optional<std::string> cause;
  try {
    const auto importer = engine::importer_of(file);
    const std::vector<ContainerdFile> files = engine::containerd_files(importer ? importer->path : file);
    const Json in_force = dump_config(files.front().path, scratch);
    if (in_force.is_null()) sys::fail("containerd is not installed");
    // The file may be meant for a newer containerd than this one.
    if (engine::config_version(in_force) < engine::config_version(files.front().config))
      sys::fail("the containerd here is too old for this file");
    cause = engine::why_not_in_force(files, in_force);
  } catch (const sys::Error& error) {
    plan.warnings.push_back(fmt::format("Whether this takes effect was not checked: {}.", error.what()));
  }
  if (!cause) return;
  engine::carry_out(engine::reversed(plan));
  sys::refuse("{}", *cause);
}

}  // namespace jobhook::doctor
