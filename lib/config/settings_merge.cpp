#include <string>

#include "lib/config/settings.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::config {
namespace {

// Whether a user's default is a lower limit than the site's for the same key.
bool is_tighter(const std::string& key, const std::string& user, const std::string& site) {
  const Request users = parse_request({{key, user}});
  const Request sites = parse_request({{key, site}});
  // Which of a share and a size is lower depends on the host.
  if (users.memory_share || sites.memory_share)
    return users.memory_share && users.memory_share < sites.memory_share;
  return tighter(users.job_limits, sites.job_limits) != sites.job_limits ||
         tighter(users.step_limits, sites.step_limits) != sites.step_limits ||
         tighter(users.task_limits, sites.task_limits) != sites.task_limits;
}

}  // namespace

Settings tighten(Settings site, const Settings& user) {
  if (site.allow && user.allow)
    std::erase_if(*site.allow, [&](const std::string& word) { return !user.allows(word); });
  if (!site.allow) site.allow = user.allow;
  for (const std::string& system : user.detect) {
    if (!sys::has(site.detect, system)) site.detect.push_back(system);
  }
  for (const auto member : {&Settings::defaults, &Settings::limits}) {
    for (const auto& [key, value] : user.*member) {
      const auto [at, added] = (site.*member).emplace(key, value);
      if (!added && is_tighter(key, value, at->second)) at->second = value;
    }
  }
  site.user_memory = sys::lesser(site.user_memory, user.user_memory);
  site.grace = sys::lesser(site.grace, user.grace);
  site.trace_size = sys::lesser(site.trace_size, user.trace_size);
  site.require_kernel_limits |= user.require_kernel_limits;
  site.record_commands = sys::lesser(site.record_commands, user.record_commands);
  site.syslog |= user.syslog;
  if (user.slurm_report) site.slurm_report = user.slurm_report;  // It is the user's own output.
  site.may_name_runtime |= user.may_name_runtime;
  // These have no tighter direction, so the site's choice stands.
  if (!site.gid_range) site.gid_range = user.gid_range;
  if (!site.retention) site.retention = user.retention;
  for (const auto member :
       {&Settings::cgroup_parent, &Settings::records, &Settings::runtime, &Settings::trace_backend}) {
    if ((site.*member).empty()) site.*member = user.*member;
  }
  return site;
}

}  // namespace jobhook::config
