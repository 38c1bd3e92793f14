#include "lib/doctor/podman_probe.h"

#include <sched.h>
#include <sys/mount.h>

#include "lib/engine/toml.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::doctor {
namespace {

constexpr std::string_view kImageConfig = R"({"os":"linux","rootfs":{"type":"layers","diff_ids":[]}})";
constexpr std::string_view kImageConfigSha256 =
    "96f444ed2d8dbfd7e2ef43e5e674fb94305a0487d20ece28d16bd2423b781a2e";
constexpr const char* kImageAnnotation = "set-by-the-image";

std::string answer_of(const Output& output) {
  if (output.succeeded) return output.text;
  const auto lines = sys::split(output.errors, "\n");
  sys::fail("{}", lines.empty() ? "it gave no reason" : lines.back());
}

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
  const char* given_path = std::getenv("PATH");
  const std::string search_path = given_path != nullptr ? given_path : "/usr/bin:/bin";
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

}  // namespace

std::optional<std::vector<std::string>> ask_hook_directories(const std::string& podman,
                                                             const Scratch& scratch) {
  constexpr std::string_view kLead = "(default [";
  // Even for this, rootless podman makes directories there.
  const auto prepare = [&] { ::setenv("XDG_RUNTIME_DIR", scratch.path().c_str(), 1); };
  const std::string help = answer_of(scratch.run({podman, "--help"}, prepare));
  for (std::string_view line : sys::split(help, "\n")) {
    if (!sys::trim(line).starts_with("--hooks-dir ")) continue;
    const size_t lead = line.find(kLead);
    line = lead == std::string_view::npos ? "" : line.substr(lead + kLead.size());
    return parse_flag_list(line.substr(0, line.rfind("])")));
  }
  return std::nullopt;
}

bool passes_image_annotations(const std::string& podman, const Scratch& scratch) {
  const auto call = [&](const std::vector<std::string>& words) {
    return answer_of(scratch.run(words, [&] { isolate_podman(scratch); }));
  };
  write_annotated_image(scratch);
  call({podman, "create", "--name=probe", "dir:image", "none"});
  return sys::contains(call({podman, "container", "inspect", "--format={{.Config.Annotations}}", "probe"}),
                       kImageAnnotation);
}

}  // namespace jobhook::doctor
