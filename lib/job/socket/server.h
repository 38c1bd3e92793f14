#pragma once

#include <optional>
#include <vector>

#include "lib/job/model/belonging.h"
#include "lib/job/socket/cover.h"
#include "lib/job/store/ledger.h"
#include "lib/job/store/state_dir.h"

namespace jobhook::job {

struct Route : SocketRoute {
  std::vector<const char*> variables;  // Those that give the command its address, unless it is a cover.
  std::optional<Cover> cover;
  sys::Fd listener;
  sys::Fd folder_lock;  // The run can end before what is in that folder has been given back.
};

struct ServerOptions {
  sys::User user;
  TaskRef task;
};

// Starts the process that serves the sockets until the run is over, and then has the engines clean up.
pid_t spawn_server(const std::vector<Route>& routes, const ServerOptions& options, const Ledger& ledger);

}  // namespace jobhook::job
