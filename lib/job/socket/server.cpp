#include "lib/job/socket/server.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "lib/http/proxy.h"
#include "lib/job/cgroups/detach.h"
#include "lib/job/engines/books.h"
#include "lib/job/engines/cleanup.h"
#include "lib/job/socket/worker.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/poll.h"
#include "lib/sys/seccomp.h"
#include "lib/sys/socket.h"

namespace jobhook::job {
namespace {

constexpr size_t kMostWorkers = 64;

// It reads nothing that a client sends. It hands each connection to a worker with that client's rights.
class Server {
 public:
  Server(const std::vector<Route>& routes, const ServerOptions& options, const Ledger& ledger)
      : routes_{routes},
        options_{options},
        run_{Run::open(StateDir::find(options.user), options.task.run)},
        ledger_{ledger} {}

  void serve() {
    while (run_ && run_->follow()) {
      sys::PollSet set{{.fd = ledger_.fd(), .events = POLLIN}};
      for (const Route& route : routes_) set.push_back({.fd = route.listener.get(), .events = POLLIN});
      attend(set, sys::now() + 1s);
      if (set.front().revents != 0) sys::drain(ledger_.fd());
      for (size_t i = 0; i < routes_.size(); ++i) {
        if (set[i + 1].revents != 0) accept(routes_[i]);
      }
    }
  }

  void clean_up() {
    for (const Route& route : routes_) ::close(route.listener.get());
    // A client that was killed may have left a container half made.
    for (const Worker& worker : workers_) ::shutdown(worker.channel.get(), SHUT_WR);
    for (const sys::Instant deadline = sys::now() + 5s; !workers_.empty() && sys::now() < deadline;) {
      sys::PollSet set;
      record::attempt([&] { attend(set, std::min(deadline, sys::now() + 100ms)); });
    }
    clean_up_engines(options_.user, ledger_);
  }

 private:
  struct Worker {
    const Route* route;
    std::optional<sys::Account> client;
    sys::Fd channel;
  };

  // Waits for the set, and answers the workers meanwhile.
  void attend(sys::PollSet& set, sys::Instant deadline) {
    const size_t first = set.size();
    for (const Worker& worker : workers_) set.push_back({.fd = worker.channel.get(), .events = POLLIN});
    sys::poll_until(set, deadline);
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
      if (WIFSTOPPED(status)) ::kill(child, SIGCONT);
    }
    for (size_t i = 0; i < workers_.size(); ++i) {
      if (set[first + i].revents == 0) continue;
      const std::vector<sys::Fd> asking = sys::receive_descriptors(workers_[i].channel, {});
      asking.empty() ? void(workers_[i].channel = {}) : answer(workers_[i], asking.front());
    }
    std::erase_if(workers_, [](const Worker& worker) { return !worker.channel; });
  }

  // In a fork, since it may have to wait for the job's lock.
  void answer(const Worker& worker, const sys::Fd& asking) const {
    if (::fork() != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    record::attempt([&] {
      sys::confine();
      const auto question = sys::parse_json(sys::receive_message(asking, sys::now() + 1min), "a question");
      const Books books{*run_, options_.task.task, ledger_, *worker.route, worker.client};
      sys::send_message(asking, sys::to_text({{"answer", books.answer(question.get<Question>())}}),
                        sys::now() + 1min);
    });
    ::_exit(0);
  }

  const Worker* worker_for(const Route& route, const sys::Fd& connection) {
    std::optional<sys::Account> client = sys::peer_of(connection).account;
    if (!options_.user.is_root() || client->uid == 0) client.reset();
    const auto found = std::ranges::find_if(
        workers_, [&](const Worker& worker) { return worker.route == &route && worker.client == client; });
    if (found != workers_.end()) return &*found;
    auto [own, workers] = sys::socket_pair(SOCK_SEQPACKET);
    const pid_t child = workers_.size() < kMostWorkers ? ::fork() : -1;
    if (child == 0) become_worker(workers, route.engine, client);
    return child < 0 ? nullptr : &workers_.emplace_back(Worker{&route, std::move(client), std::move(own)});
  }

  void accept(const Route& route) {
    const sys::Fd connection = sys::accept_client(route.listener);
    if (!connection) return std::this_thread::sleep_for(10ms);  // It must not spin if accept keeps failing.
    const Worker* worker = nullptr;
    record::attempt([&] { worker = worker_for(route, connection); });
    if (worker == nullptr || !sys::send_descriptors(worker->channel, {connection.get()}, sys::now() + 10s))
      sys::send_all(connection, http::error_response(http::kBusy, "jobhook: cannot serve another client now"),
                    {});
  }

  const std::vector<Route>& routes_;
  const ServerOptions& options_;
  std::optional<Run> run_;  // None if it has just ended.
  const Ledger& ledger_;
  std::vector<Worker> workers_;
};

}  // namespace

pid_t spawn_server(const std::vector<Route>& routes, const ServerOptions& options, const Ledger& ledger) {
  return sys::spawn_background("serve the job's engine socket", [&](const sys::Ready& ready, int ready_fd) {
    std::vector<int> keep = ledger.descriptors();
    keep.push_back(ready_fd);
    for (const Route& route : routes) keep.push_back(route.listener.get());
    // Only its forks are confined, since it may have to run an engine's client.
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
