#include "lib/engine/wrapper.h"

#include <cstdlib>
#include <filesystem>

#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::engine {
namespace {

constexpr std::string_view kWrapperName = "jobhook-runtime";

// The file that `program` stands for, or `program` itself if PATH has none.
std::string locate(const std::string& program) {
  if (sys::contains(program, "/")) return std::filesystem::weakly_canonical(program);
  const char* path = std::getenv("PATH");
  for (const std::string_view directory : sys::split(path != nullptr ? path : "/usr/sbin:/usr/bin", ":")) {
    const std::string candidate = fmt::format("{}/{}", directory, program);
    if (::access(candidate.c_str(), X_OK) == 0) return locate(candidate);
  }
  return program;
}

}  // namespace

Wrapper Wrapper::beside(const std::string& program, const std::string& setting) {
  const std::string path = fmt::format("{}/{}", sys::parent_of(program), kWrapperName);
  if (!sys::exists(path)) sys::fail("{} is missing; make it a link to {}", path, program);
  if (!setting.empty()) return {path, setting};
  return {path, locate("runc") == "runc" && locate("crun") != "crun" ? "crun" : "runc"};
}

bool Wrapper::is_named_by(const std::string& program) { return sys::base_name(program) == kWrapperName; }

void Wrapper::check_replaces(const std::string& engines_runtime, const std::string& file) const {
  if (is_named_by(engines_runtime) || locate(engines_runtime) == locate(runtime)) return;
  sys::refuse(
      "by {} the engine runs {}, but jobhook-runtime would run {}; put \"runtime\": {} in "
      "/etc/jobhook/config.json, or change the engine's runtime first",
      file, sys::quote(engines_runtime), sys::quote(runtime), sys::quote(engines_runtime));
}

}  // namespace jobhook::engine
