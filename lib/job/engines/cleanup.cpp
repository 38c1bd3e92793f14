#include "lib/job/engines/cleanup.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>

#include "lib/job/engines/api.h"
#include "lib/job/engines/clients.h"
#include "lib/job/engines/engine.h"
#include "lib/job/store/restarts.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

using Words = std::vector<std::string>;

constexpr sys::Duration kEnginePatience = 60s;

// Returns what it printed.
std::string podman(Words command, const Words& ids) {
  if (ids.empty()) return "";
  ::unsetenv(kContainerHost);  // It would lead to the job's socket.
  command.insert(command.begin(), "podman");
  command.insert(command.end(), ids.begin(), ids.end());
  return sys::output_of(command, sys::now() + 2 * kEnginePatience);
}

bool expect_done(const http::Response& response, const char* verb, const std::string& id) {
  // 304 and 404 say that there was nothing to do, and 409 that the engine is doing it.
  if (response.is_success() || sys::has(std::array{304, 404, 409}, response.status)) return true;
  record::warn("cannot {} {}: {}", verb, id,
               response.status == 0 ? "its engine did not answer" : response.body);
  return false;
}

// dockerd gives up on a container that its restart policy is starting just then.
http::Response remove_by_force(const Engine& engine, const std::string& target) {
  constexpr int kServerError = 500;
  for (int tries_left = 10;; --tries_left) {
    http::Response response =
        engine.call("DELETE", target + "?force=true").wait(sys::now() + kEnginePatience);
    if (response.status != kServerError || tries_left == 0) return response;
    std::this_thread::sleep_for(200ms);
  }
}

// A daemon's restart policy is refused for as long as a container's note binds it to the run. That can end
// once the daemon has been told to stop the container.
void stop_and_release(const StateDir::Handle& home, const Ledger& ledger,
                      const std::vector<LedgerEntry>& entries) {
  const LedgerTerms& terms = ledger.terms();
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(terms.grace).count();
  std::vector<std::pair<std::string, http::Call>> calls;
  Words local;
  for (const LedgerEntry& entry : entries) {
    const auto note = home ? find_restart_note(*home, entry.id) : std::nullopt;
    const bool is_bound = note && note->run == ledger.run() && !note->expected_by && !note->is_released;
    if (entry.socket.empty()) {
      if (entry.may_run_outside == true) local.push_back(entry.id);
    } else if (entry.may_run_outside == true || is_bound) {
      const Engine engine{entry.socket, false, terms.account};
      calls.emplace_back(
          entry.id,
          engine.call("POST", fmt::format("{}/stop?t={}", container_target(entry.id, false), seconds)));
    }
  }
  podman({"stop", "--ignore", fmt::format("--time={}", seconds)}, local);
  const sys::Instant deadline = sys::now() + terms.grace + kEnginePatience;
  for (auto& [id, call] : calls) {
    if (expect_done(call.wait(deadline), "stop", id) && home) release_container(*home, ledger.run(), id);
  }
}

// Those of podman's containers that were made since then.
Words made_since(sys::WallTime time, const Words& ids) {
  const std::string found = podman({"container", "inspect", "--format={{.ID}} {{.Created.UnixNano}}"}, ids);
  Words made;
  for (const std::string_view line : sys::split(found, "\n")) {
    const auto words = sys::split(line);
    if (words.size() == 2 && sys::to_number<int64_t>(words[1]) >= time.time_since_epoch() / 1ns)
      made.emplace_back(words[0]);
  }
  return made;
}

void remove_own(const std::vector<LedgerEntry>& entries, const LedgerTerms& terms) {
  const sys::WallTime began{terms.began_at};
  Words containers;
  Words pods;
  // A pod takes its containers with it, and its infra container can go in no other way.
  for (const bool is_pods_turn : {true, false}) {
    for (const LedgerEntry& entry : entries) {
      if (entry.is_own != true || entry.is_pod != is_pods_turn) continue;
      if (terms.only_beneath && !entry.commands.empty() && !sys::has(entry.commands, *terms.only_beneath))
        continue;
      if (entry.socket.empty()) {
        (entry.is_pod ? pods : containers).push_back(entry.id);
        continue;
      }
      const std::string target = entry.is_pod ? pod_target(entry.id) : container_target(entry.id, false);
      const Engine engine{entry.socket, false, terms.account};
      if (entry.is_new || parse_container_info(engine.get(target + "/json")).created_at >= began)
        expect_done(remove_by_force(engine, target), "remove", entry.id);
    }
  }
  containers = made_since(began, containers);
  const std::string infra =
      podman({"container", "inspect", "--format={{if .IsInfra}}{{.Pod}}{{end}}"}, containers);
  for (const std::string_view pod : sys::split(infra)) {
    // The job may only have started a container in another's pod.
    const std::string members =
        podman({"ps", "--all", "--quiet", "--no-trunc"}, {fmt::format("--filter=pod={}", pod)});
    const auto is_own = [&](std::string_view id) { return sys::has(containers, id); };
    if (!members.empty() && std::ranges::all_of(sys::split(members), is_own)) pods.emplace_back(pod);
  }
  podman({"pod", "rm", "--force", "--ignore"}, pods);
  podman({"rm", "--force", "--ignore"}, containers);
}

}  // namespace

void clean_up_engines(const sys::User& user, const Ledger& ledger) {
  const LedgerTerms& terms = ledger.terms();
  const std::vector<LedgerEntry> entries = ledger.entries();
  const auto home = StateDir::find(user);
  record::attempt([&] { stop_and_release(home, ledger, entries); });
  if (terms.removes) record::attempt([&] { remove_own(entries, terms); });
  if (home) ledger.close(*home);
}

}  // namespace jobhook::job
