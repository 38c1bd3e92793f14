#include "lib/doctor/podman_probe.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/engine/toml.h"
#include "lib/engine/wrapper.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/json.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::doctor {
namespace {

constexpr std::string_view kImageConfig = R"({"os":"linux","rootfs":{"type":"layers","diff_ids":[]}})";
constexpr std::string_view kImageConfigSha256 =
    "96f444ed2d8dbfd7e2ef43e5e674fb94305a0487d20ece28d16bd2423b781a2e";
constexpr const char* kImageAnnotation = "set-by-the-image";

// As Go prints a list of strings: a,"b,c"
std::vector<std::string> parse_flag_list(std::string_view text) {
  std::vector<std::string> items(text.empty() ? 0 : 1);
  bool is_quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (is_quoted && text.substr(at).starts_with("\"\"")) {
      items.back() += text[++at];
    } else if (text[at] == '"') {
      is_quoted = !is_quoted;
    } else if (text[at] == ',' && !is_quoted) {
      items.emplace_back();
    } else {
      items.back() += text[at];
    }
  }
  return items;
}

void write_annotated_image(const Scratch& scratch) {
  const Json manifest{{"schemaVersion", 2},
                      {"mediaType", "application/vnd.oci.image.manifest.v1+json"},
                      {"config",
                       {{"mediaType", "application/vnd.oci.image.config.v1+json"},
                        {"digest", fmt::format("sha256:{}", kImageConfigSha256)},
                        {"size", kImageConfig.size()}}},
                      {"layers", Json::array()},
                      {"annotations", {{kImageAnnotation, "yes"}}}};
  scratch.write("podman/image/manifest.json", sys::to_text(manifest));
  scratch.write(fmt::format("podman/image/{}", kImageConfigSha256), kImageConfig);
}

// Keeps podman away from the user's containers, images, locks, events and hooks.
void isolate_podman(const Scratch& scratch) {
  const std::string home = scratch.path("podman");
  const Json network{{"network_config_dir", home + "/networks"}};
  const Json engine{{"cgroup_manager", "cgroupfs"},
                    {"events_logger", "none"},
                    {"lock_type", "file"},
                    {"tmp_dir", home + "/tmp"},
                    {"image_copy_tmp_dir", home}};
  const Json storage{{"driver", "vfs"}, {"graphroot", home + "/root"}, {"runroot", home + "/run"}};
  const std::string settings = scratch.write(
      "podman/containers.conf", fmt::format("containers.netns = \"none\"\nnetwork = {}\nengine = {}\n",
                                            engine::toml_value(network), engine::toml_value(engine)));
  const std::string store = scratch.write("podman/storage.conf", "storage = " + engine::toml_value(storage));
  const std::string search_path = sys::environment_variable("PATH", "/usr/bin:/bin");
  ::clearenv();
  ::setenv("PATH", search_path.c_str(), 1);
  for (const char* name : {"HOME", "XDG_RUNTIME_DIR", "TMPDIR"}) ::setenv(name, home.c_str(), 1);
  ::setenv("CONTAINERS_CONF", settings.c_str(), 1);
  ::setenv("CONTAINERS_STORAGE_CONF", store.c_str(), 1);
  if (::chdir(home.c_str()) != 0) sys::fail_errno("change to {}", home);
  // No setting moves root's cache of blobs.
  if (::geteuid() == 0 && ::unshare(CLONE_NEWNS) == 0 &&
      ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0)
    ::mount("scratch", "/var/lib/containers", "tmpfs", 0, nullptr);
}

std::optional<std::vector<std::string>> read_help(const std::string& podman, const Scratch& scratch,
                                                  const std::function<void()>& choose_settings) {
  constexpr std::string_view kLead = "(default [";
  const auto prepare = [&] {
    // Even for this, rootless podman makes directories there.
    ::setenv("XDG_RUNTIME_DIR", scratch.path().c_str(), 1);
    choose_settings();
  };
  const std::string help = scratch.run({podman, "--help"}, prepare).answer();
  for (std::string_view line : sys::split(help, "\n")) {
    if (!sys::trim(line).starts_with("--hooks-dir ")) continue;
    const size_t lead = line.find(kLead);
    line = lead == std::string_view::npos ? "" : line.substr(lead + kLead.size());
    return parse_flag_list(line.substr(0, line.rfind("])")));
  }
  return std::nullopt;
}

std::optional<std::vector<std::string>> read_help_or_refuse(const std::string& podman, const Scratch& scratch,
                                                            const std::function<void()>& choose_settings) {
  try {
    return read_help(podman, scratch, choose_settings);
  } catch (const sys::Error& error) {
    sys::refuse("`{} --help` fails: {}; make podman work first", podman, error.what());
  }
}

// Makes podman read this file alone or, with none, its usual ones.
void use_settings(const char* file) {
  ::unsetenv("CONTAINERS_CONF_OVERRIDE");
  file != nullptr ? ::setenv("CONTAINERS_CONF", file, 1) : ::unsetenv("CONTAINERS_CONF");
}

bool can_append(const std::string& podman, const Scratch& scratch) {
  const std::string file =
      scratch.write("append.conf", "[engine]\nhooks_dir = [\"/probe\", {append = true}]\n");
  try {
    read_help(podman, scratch, [&] { use_settings(file.c_str()); });
    return true;
  } catch (const sys::Error&) {
    return false;
  }
}

// conda-forge's build looks for the site's settings under its own prefix, but for a user's where all do.
bool reads_drop_in(const std::string& podman, const std::string& drop_in, bool is_users) {
  const auto prefix = conda_prefix(podman);
  return is_users || !prefix || sys::is_within(drop_in, *prefix);
}

}  // namespace

std::optional<std::string> conda_prefix(const std::string& podman) {
  const std::string prefix =
      sys::parent_of(sys::parent_of(std::filesystem::weakly_canonical(podman).string()));
  return sys::exists(prefix + "/conda-meta") ? std::optional{prefix} : std::nullopt;
}

std::optional<std::vector<std::string>> ask_hook_directories(const std::string& podman,
                                                             const Scratch& scratch) {
  return read_help_or_refuse(podman, scratch, [] {});
}

std::vector<engine::PodmanAnswer> ask_podmans(const std::string& drop_in, bool is_users,
                                              const Scratch& scratch) {
  std::vector<std::string> podmans = engine::find_engine_programs("podman");
  if (const size_t end = drop_in.rfind("/etc/containers/"); end != std::string::npos && end > 0) {
    if (const auto own = sys::find_program("podman", drop_in.substr(0, end) + "/bin")) podmans = {*own};
  }
  std::erase_if(podmans, [&](const auto& podman) { return !reads_drop_in(podman, drop_in, is_users); });
  std::vector<engine::PodmanAnswer> answers(podmans.size());
  for (size_t i = 0; i < podmans.size(); ++i) answers[i].can_append = can_append(podmans[i], scratch);
  if (std::ranges::all_of(answers, &engine::PodmanAnswer::can_append)) return answers;
  for (size_t i = 0; i < podmans.size(); ++i) {
    if (!answers[i].can_append) continue;
    const auto usual = read_help_or_refuse(podmans[i], scratch, [] { use_settings(nullptr); });
    answers[i].hook_directories = usual.value_or(std::vector<std::string>{});
  }
  return answers;
}

bool passes_image_annotations(const std::string& podman, const Scratch& scratch) {
  const auto call = [&](const std::vector<std::string>& words) {
    return std::string{scratch.run(words, [&] { isolate_podman(scratch); }).answer()};
  };
  write_annotated_image(scratch);
  call({podman, "create", "--name=probe", "dir:image", "none"});
  return sys::contains(call({podman, "container", "inspect", "--format={{.Config.Annotations}}", "probe"}),
                       kImageAnnotation);
}

}  // namespace jobhook::doctor
