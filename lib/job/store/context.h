#pragma once

#include <string>

#include "lib/config/settings.h"
#include "lib/sys/user.h"

namespace jobhook::job {

// Whose jobs these are, and under which settings.
struct Context {
  sys::User user;
  config::Settings settings;
  std::string records;             // The directory in force.
  std::string config;              // The file named by --config, if any.
  std::optional<std::string> run;  // Which is meant where a job has several and none is named.

  // `config` and `records` are absolute paths, or empty for the defaults.
  static Context with(config::Settings settings, const std::string& config = "",
                      const std::string& records = "");
  static Context load(const std::string& config, const std::string& records,
                      const config::OnMistake& on_mistake = {});
};

// Also the default for records. It is always local, whereas `records` may be shared by many hosts and users.
// Empty for a user with no home.
std::string log_directory(const sys::User& user);

}  // namespace jobhook::job
