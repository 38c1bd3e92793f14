#include "lib/job/start/other_users.h"

#include "lib/job/store/escapes.h"
#include "lib/job/store/restarts.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/error.h"

namespace jobhook::job {

void tell_other_users(const std::string& job, const std::string& id, const std::string& name) {
  for (const uid_t uid : StateDir::users_with_job(job)) {
    try {
      sys::run_in_child("tell another user's job", 5s, [&] {
        sys::become({.uid = uid, .gid = sys::kNoGroup});
        for (const Run& run : Run::all_of(StateDir::find({.uid = uid}), job)) {
          for (const Task& task : run.tasks()) {
            if (task.is<HostCommand>() && !task.parent)
              record_escape(run, task.id, id, unheld_container(name, true));
          }
        }
      });
    } catch (const sys::Error& error) {
      record::warn("{}", error.what());  // What a user does must not keep root's container from starting.
    }
  }
}

}  // namespace jobhook::job
