#include "lib/job/engines/builders.h"

#include <fmt/format.h>

#include <cstdlib>
#include <utility>

#include "lib/job/engines/clients.h"
#include "lib/sys/file.h"
#include "lib/sys/json.h"
#include "lib/sys/user.h"

namespace jobhook::job {
namespace {

namespace fs = std::filesystem;

constexpr const char* kBuildxConfig = "BUILDX_CONFIG";

bool has_addresses(const std::string& name) { return name == "current" || name == "instances"; }

std::map<std::string, std::string> files_with_addresses(const fs::path& store) {
  std::map<std::string, std::string> files;
  const auto add = [&](const std::string& name) {
    if (auto text = sys::read_kernel_file(store / name)) files[name] = std::move(*text);
  };
  add("current");
  for (const sys::DirectoryEntry& entry : sys::list_directory(store / "instances"))
    add("instances/" + entry.name);
  return files;
}

std::string readdressed(std::string text, const std::string& from, const std::string& to) {
  for (const char* key : {"Key", "Endpoint"}) {
    const std::string old = fmt::format(R"("{}":{})", key, sys::to_text(from));
    const std::string fresh = fmt::format(R"("{}":{})", key, sys::to_text(to));
    for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += fresh.size())
      text.replace(at, old.size(), fresh);
  }
  return text;
}

}  // namespace

BuilderCopy::BuilderCopy(fs::path folder, std::string jobs_address)
    : original_{fs::absolute(sys::environment_variable(kBuildxConfig, docker_folder() + "/buildx"))},
      copy_{std::move(folder)},
      engines_address_{docker_context().value_or(sys::environment_variable(kDockerHost, kUsualAddress))},
      jobs_address_{std::move(jobs_address)},
      given_{files_with_addresses(original_)} {
  for (const sys::DirectoryEntry& entry : sys::list_directory(original_)) {
    if (!has_addresses(entry.name)) fs::create_symlink(original_ / entry.name, copy_ / entry.name);
  }
  if (!given_.empty()) fs::create_directory(copy_ / "instances");
  for (auto& [name, text] : given_) {
    text = readdressed(text, engines_address_, jobs_address_);
    sys::replace_file(copy_ / name, text);
  }
  ::setenv(kBuildxConfig, copy_.c_str(), 1);
}

void BuilderCopy::give_back() const {
  const std::map<std::string, std::string> now = files_with_addresses(copy_);
  for (const auto& [name, text] : now) {
    if (given_.contains(name) && given_.at(name) == text) continue;
    fs::create_directories((original_ / name).parent_path());
    sys::replace_file(original_ / name, readdressed(text, jobs_address_, engines_address_));
  }
  for (const auto& [name, text] : given_) {
    if (!now.contains(name) && sys::exists(copy_ / "instances")) fs::remove(original_ / name);
  }
  for (const sys::DirectoryEntry& entry : sys::list_directory(copy_)) {
    if (has_addresses(entry.name) || fs::is_symlink(copy_ / entry.name)) continue;
    fs::create_directories(original_);
    fs::copy(copy_ / entry.name, original_ / entry.name,
             fs::copy_options::recursive | fs::copy_options::skip_existing);
  }
}

}  // namespace jobhook::job
