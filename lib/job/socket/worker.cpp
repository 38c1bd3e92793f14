#include "lib/job/socket/worker.h"

#include <fmt/format.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/prctl.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "lib/job/engines/mediator.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/poll.h"
#include "lib/sys/seccomp.h"
#include "lib/sys/socket.h"

namespace jobhook::job {
namespace {

constexpr int kMostConnections = 4096;

Json ask_through(const sys::Fd& channel, const Question& question) {
  const sys::Instant deadline = sys::now() + 2 * kLockPatience;
  auto [own, servers] = sys::socket_pair();
  const bool is_sent = sys::send_descriptors(channel, {servers.get()}, deadline);
  servers = {};
  const auto reply = is_sent && sys::send_message(own, sys::to_text(Json(question)), deadline)
                         ? sys::parse_state(sys::receive_message(own, deadline))
                         : std::nullopt;
  if (!reply) sys::fail("the job's state could not be read or written; see `jobhook log`");
  return reply->at("answer");
}

// A connection that is idle is to cost a few pages.
void keep_threads_small() {
  constexpr size_t kStack = size_t{512} << 10;
  constexpr int kSmallestMapped = 64 << 10;
  ::mallopt(M_ARENA_MAX, 1);
  ::mallopt(M_MMAP_THRESHOLD, kSmallestMapped);
  pthread_attr_t attributes{};
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, kStack);
  ::pthread_setattr_default_np(&attributes);
}

// Each connection has a thread, so one that stalls holds up no other.
void serve_connections(const sys::Fd& channel, const Engine& engine, uid_t jobs_user) {
  const Ask ask = [&](const Question& question) { return ask_through(channel, question); };
  std::atomic<int> connections = 0;
  const auto serve = [&](const std::shared_ptr<sys::Fd>& client) {
    try {
      Mediator{engine, jobs_user, ask}.serve(*client);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the client has been told, or has gone.
    }
    --connections;
  };
  for (std::vector<sys::Fd> received;
       !(received = sys::receive_descriptors(channel, sys::Instant::max())).empty();) {
    const auto client = std::make_shared<sys::Fd>(std::move(received.front()));
    try {
      if (++connections > kMostConnections) throw std::length_error{"connections"};
      std::thread{serve, client}.detach();
    } catch (const std::exception&) {
      const std::string cause =
          fmt::format("jobhook: cannot serve more than {} connections now", --connections);
      sys::send_all(*client, http::error_response(http::kBusy, cause), {});
    }
  }
  sys::wait_until(sys::Instant::max(), [&] { return connections == 0; });
  ::_exit(0);  // A thread may still be on its way out.
}

}  // namespace

void become_worker(const sys::Fd& channel, const std::string& engine,
                   const std::optional<sys::Account>& client) {
  record::attempt([&] {
    const uid_t jobs_user = ::geteuid();
    sys::close_all_but({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, channel.get()});
    const Engine reached{engine};
    if (client) sys::become(*client);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    keep_threads_small();
    sys::confine();
    serve_connections(channel, reached, jobs_user);
  });
  ::_exit(1);
}

}  // namespace jobhook::job
