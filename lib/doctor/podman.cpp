#include "lib/doctor/podman.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <optional>

#include "lib/doctor/hooks.h"
#include "lib/doctor/podman_probe.h"
#include "lib/engine/drop_in.h"
#include "lib/engine/locations.h"
#include "lib/engine/podman.h"
#include "lib/report/words.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::doctor {
namespace {

// Where `install` puts definitions, and where people expect podman to find them.
std::vector<std::string> likely_directories(const std::string& config_home) {
  const auto files = engine::PodmanFiles::standard(config_home);
  std::vector<std::string> directories{files.own_hooks_directory(),
                                       engine::PodmanFiles::standard("").own_hooks_directory(),
                                       "/etc/containers/oci/hooks.d", engine::kDefaultHooksDirectory};
  if (!config_home.empty()) directories.push_back(config_home + "/containers/oci/hooks.d");
  std::ranges::move(engine::podman_hook_directories(files), std::back_inserter(directories));
  return directories;
}

std::string remedy_for_unread(const std::string& podman, const std::string& config_home,
                              const std::string& unread) {
  for (const char* variable : {"CONTAINERS_CONF_OVERRIDE", "CONTAINERS_CONF"}) {
    if (const std::string file = sys::environment_variable(variable); !file.empty())
      return fmt::format("add \"{}\" to hooks_dir under [engine] in {}, which {} names", unread, file,
                         variable);
  }
  // conda-forge's build looks for the site's settings under its own prefix, but for a user's where all do.
  if (const auto prefix = conda_prefix(podman); prefix && config_home.empty())
    return fmt::format("run `jobhook install podman --file {}/etc/containers/containers.conf.d/{}`", *prefix,
                       engine::kDropInName);
  return "run `jobhook install podman`";
}

// Returns whether there are definitions that podman misses.
bool find_unread_hooks(Diagnosis& diagnosis, const std::string& podman,
                       const std::vector<std::string>& read) {
  const std::string config_home = engine::config_home(diagnosis.context.user);
  for (const std::string& directory : likely_directories(config_home)) {
    if (sys::has(read, directory) || ::access(directory.c_str(), R_OK) != 0 ||
        engine::find_definitions({directory}).empty())
      continue;
    diagnosis.add({"hooks-dir-not-read",
                   fmt::format("jobhook's hooks are in {}, but {} reads {}", directory, podman,
                               read.empty() ? "no hooks directory" : "only " + report::listed(read)),
                   remedy_for_unread(podman, config_home, directory)});
    return true;
  }
  return false;
}

void check_image_annotations(Diagnosis& diagnosis, const Scratch& scratch, const std::string& podman,
                             EngineStatus& status) {
  const auto allowed = diagnosis.context.settings.permissions();
  if (allowed.empty()) return;
  try {
    if (!passes_image_annotations(podman, scratch)) return;
    diagnosis.add({"image-annotations",
                   fmt::format("{} lets an image set annotations, and so use what the settings allow: {}",
                               podman, report::listed(allowed)),
                   "use podman 5, or put \"allow\": [] in the settings and start jobs with `jobhook run`"});
  } catch (const sys::Error& error) {
    status.detail += fmt::format("; whether images can set annotations is not known: {}", error.what());
  }
}

}  // namespace

EngineStatus check_podman(Diagnosis& diagnosis, const Scratch& scratch, const std::string& podman,
                          const std::vector<std::string>& given_directories) {
  std::optional directories = given_directories;
  if (given_directories.empty()) directories = ask_hook_directories(podman, scratch);
  if (!directories)
    return {"podman", Entry::kUnknown, "it is a remote client: run doctor where its service runs"};

  EngineStatus status = check_hooks(diagnosis, "podman", *directories);
  if (status.calls_jobhook()) {
    check_image_annotations(diagnosis, scratch, podman, status);
    status.client = {.kind = engine::Client::Kind::kPodman, .program = {std::filesystem::absolute(podman)}};
    for (const std::string& directory : given_directories)
      status.client->program.push_back("--hooks-dir=" + directory);
  } else if (status.is_untouched() && given_directories.empty() &&
             find_unread_hooks(diagnosis, podman, *directories)) {
    status.detail = "it does not read jobhook's hooks";
  }
  return status;
}

}  // namespace jobhook::doctor
