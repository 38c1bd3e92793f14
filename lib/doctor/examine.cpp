#include "lib/doctor/examine.h"

#include <cstdlib>

#include "lib/doctor/engines.h"
#include "lib/doctor/guarantees.h"
#include "lib/doctor/settings.h"

namespace jobhook::doctor {

Diagnosis examine(const Question& question) {
  if (const sys::User user = sys::current_user(); question.is_for_another_user && !user.is_root()) {
    for (const char* name : {"XDG_CONFIG_HOME", "CONTAINERS_CONF", "CONTAINERS_CONF_OVERRIDE", "TMPDIR"})
      ::unsetenv(name);
    ::setenv("HOME", user.home.c_str(), 1);
  }
  const Scratch scratch;
  Diagnosis diagnosis;
  diagnosis.context = check_settings(diagnosis, question.config, question.records);
  check_guarantees(diagnosis, scratch);
  check_engines(diagnosis, scratch, question.hook_directories);
  return diagnosis;
}

}  // namespace jobhook::doctor
