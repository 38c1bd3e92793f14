#include <optional>
#include <string>
#include <utility>

#include "lib/config/settings.h"
#include "lib/slurm/protocol.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::config {
namespace {

constexpr const char* kSiteFile = "/etc/jobhook/config.json";
constexpr size_t kLargestSettings = size_t{1} << 20;

Settings read_settings(const std::string& file, bool required, const OnMistake& on_mistake) {
  std::optional<std::string> text;
  try {
    text = sys::read_file(file, kLargestSettings);
    if (!text && required)
      sys::refuse("the settings file {} does not exist; check --config", sys::quote(file));
    return text ? parse_settings(*text, file, on_mistake) : Settings{};
  } catch (const sys::Error& error) {
    if (!on_mistake) throw;
    on_mistake(error);
    // NULs are those of UTF-16.
    return {.may_name_runtime = !text || mentions_runtime(*text) || sys::has(*text, '\0')};
  }
}

}  // namespace

Settings load_settings(const sys::User& user, const std::string& named, const OnMistake& on_mistake) {
  const bool is_named = !named.empty();
  const bool is_sites_named = is_named && user.is_root();
  Settings site = read_settings(is_sites_named ? named : kSiteFile, is_sites_named, on_mistake);
  site.watches_slurm = sys::exists(JOBHOOK_SLURM_RELEASE_FILE);
  if (user.is_root()) return site;
  return tighten(std::move(site), read_settings(is_named ? named : user.home + "/.config/jobhook/config.json",
                                                is_named, on_mistake));
}

}  // namespace jobhook::config
