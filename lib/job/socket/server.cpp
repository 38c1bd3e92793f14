#include "lib/job/socket/server.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "lib/job/cgroups/detach.h"
#include "lib/job/engines/cleanup.h"
#include "lib/job/engines/mediator.h"
#include "lib/job/store/restarts.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/poll.h"
#include "lib/sys/seccomp.h"
#include "lib/sys/socket.h"

namespace jobhook::job {
namespace {

constexpr int kMostConnections = 1024;

// Each connection has a process, so one that stalls holds up no other.
class Server {
 public:
  Server(const std::vector<Route>& routes, const ServerOptions& options, const Ledger& ledger)
      : routes_{routes},
        options_{options},
        run_{Run::open(StateDir::find(options.user), options.task.run)},
        ledger_{ledger} {}

  void serve() {
    sys::PollSet set{{.fd = ledger_.fd(), .events = POLLIN}};
    for (const Route& route : routes_) set.push_back({.fd = route.listener.get(), .events = POLLIN});
    while (run_ && run_->follow()) {
      sys::poll_until(set, sys::now() + 1s);
      if (set.front().revents != 0) sys::drain(ledger_.fd());
      reap();
      for (size_t i = 0; i < routes_.size(); ++i) {
        if (set[i + 1].revents != 0) accept(routes_[i]);
      }
    }
  }

  void clean_up() {
    for (const Route& route : routes_) ::close(route.listener.get());
    // A client that was killed may have left a container half made.
    sys::wait_until(sys::now() + 5s, [&] { return reap() == 0; });
    clean_up_engines(options_.user, ledger_);
  }

 private:
  // Returns how many connections are open.
  int reap() {
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      WIFSTOPPED(status) ? void(::kill(child, SIGCONT)) : void(--connections_);
    }
    return connections_;
  }

  void accept(const Route& route) {
    const sys::Fd client = sys::accept_client(route.listener);
    if (!client) return std::this_thread::sleep_for(10ms);  // It must not spin if accept keeps failing.
    const pid_t child = connections_ < kMostConnections ? ::fork() : -1;
    if (child < 0) {
      const std::string cause =
          fmt::format("jobhook: cannot serve more than {} connections now", connections_);
      sys::send_all(client, http::error_response(http::kBusy, cause), {});
      return;
    }
    ++connections_;
    if (child > 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const Route& each : routes_) ::close(each.listener.get());
    record::attempt([&] {
      sys::confine();
      Mediator{*run_, options_.task.task, route.engine, ledger_}.serve(client);
    });
    ::_exit(0);
  }

  const std::vector<Route>& routes_;
  const ServerOptions& options_;
  std::optional<Run> run_;  // None if it has just ended.
  const Ledger& ledger_;
  int connections_ = 0;
};

}  // namespace

pid_t spawn_server(const std::vector<Route>& routes, const ServerOptions& options, const Ledger& ledger) {
  return sys::spawn_background("serve the job's engine socket", [&](const sys::Ready& ready, int ready_fd) {
    std::vector<int> keep = ledger.descriptors();
    keep.push_back(ready_fd);
    for (const Route& route : routes) keep.push_back(route.listener.get());
    // Only its connections are confined, since it may have to run an engine's client.
    leave_caller(options.user, keep, kServerName);
    // `pkill jobhook` cancels the job, and this has yet to stop its containers.
    sigset_t termination{};
    ::sigaddset(&termination, SIGTERM);
    ::sigprocmask(SIG_BLOCK, &termination, nullptr);
    Server server{routes, options, ledger};
    ready();
    record::attempt([&] { server.serve(); });
    server.clean_up();
  });
}

}  // namespace jobhook::job
