#include "lib/job/engines/cleanup.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>

#include "lib/job/engines/api.h"
#include "lib/job/engines/clients.h"
#include "lib/job/engines/engine.h"
#include "lib/job/store/copies.h"
#include "lib/job/store/restarts.h"
#include "lib/process/connections.h"
#include "lib/record/log.h"
#include "lib/sys/child.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

using Words = std::vector<std::string>;
constexpr sys::Duration kRemovalPatience = 60s;

// Returns what it printed.
std::string podman(Words command, const Words& ids) {
  if (ids.empty()) return "";
  ::unsetenv(kContainerHost);  // It would lead to the job's socket.
  command.insert(command.begin(), "podman");
  command.insert(command.end(), ids.begin(), ids.end());
  return sys::output_of(command, sys::now() + 2 * kRemovalPatience);
}

bool expect_done(const http::Response& response, const char* verb, const std::string& id) {
  // 304 and 404 say that there was nothing to do, and 409 that the engine is doing it.
  if (response.is_success() || sys::has(std::array{304, 404, 409}, response.status)) return true;
  record::warn("cannot {} {}: {}", verb, id,
               response.status == 0 ? "its engine did not answer" : response.body);
  return false;
}

// dockerd gives up on a container that its restart policy is starting just then, and refuses one that it is
// removing already.
http::Response insist(const Engine& engine, const char* method, const std::string& target,
                      sys::Duration grace = {}) {
  for (const sys::Instant began = sys::now();; std::this_thread::sleep_for(50ms)) {
    http::Response response = engine.call(method, target).wait(sys::now() + grace + kRemovalPatience);
    const sys::Duration patience = response.status == 409   ? kRemovalPatience
                                   : response.status == 500 ? 2s
                                                            : 0s;
    if (sys::now() >= began + patience) return response;
  }
}

// The tests of this job have hung up by now, though the engine may take a moment to pass that on.
bool serves_other_tests(const LedgerEntry& reaper) {
  if (reaper.socket.empty()) return false;
  const Engine engine{reaper.socket, reaper.account};
  const pid_t pid = parse_container_info(engine.get(container_target(reaper.id, false) + "/json")).pid;
  return pid != 0 && !sys::wait_until(sys::now() + 1s, [&] { return !process::has_tcp_clients(pid); });
}

// A reaper runs outside the job. One that the job made goes with it all the same, unless others are using it.
std::vector<LedgerEntry> with_idle_reapers(std::vector<LedgerEntry> entries) {
  for (LedgerEntry& entry : entries) {
    if (entry.kind != LedgerEntry::Kind::kReaper) continue;
    entry.kind = LedgerEntry::Kind::kContainer;
    entry.is_own = entry.may_run_outside = entry.is_new && !serves_other_tests(entry);
  }
  return entries;
}

// A daemon's restart policy is refused for as long as a container's note binds it to the run. That can end
// once the daemon has been told to stop the container.
void stop_and_release(const StateDir::Handle& home, const Ledger& ledger,
                      const std::vector<LedgerEntry>& entries) {
  const LedgerTerms& terms = ledger.terms();
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(terms.grace).count();
  const auto target_of = [&](const LedgerEntry& entry) {
    return fmt::format("{}/stop?t={}", container_target(entry.id, false), seconds);
  };
  std::vector<std::pair<const LedgerEntry*, http::Call>> calls;
  Words local;
  for (const LedgerEntry& entry : entries) {
    const auto note = home ? find_restart_note(*home, entry.id) : std::nullopt;
    const bool is_bound = note && note->run == ledger.run() && !note->expected_by && !note->is_released;
    if (entry.socket.empty()) {
      if (entry.may_run_outside == true) local.push_back(entry.id);
    } else if (entry.may_run_outside == true || is_bound) {
      const Engine engine{entry.socket, entry.account};
      calls.emplace_back(&entry, engine.call("POST", target_of(entry)));
    }
  }
  podman({"stop", "--ignore", fmt::format("--time={}", seconds)}, local);
  const sys::Instant deadline = sys::now() + terms.grace + kRemovalPatience;
  for (auto& [entry, call] : calls) {
    http::Response response = call.wait(deadline);
    if (response.status == 500)
      response = insist(Engine{entry->socket, entry->account}, "POST", target_of(*entry), terms.grace);
    if (expect_done(response, "stop", entry->id) && home) release_container(*home, ledger.run(), entry->id);
  }
}

// Those of podman's containers or networks that were made since then.
Words made_since(sys::WallTime time, const char* kind, const Words& ids) {
  const std::string found = podman({kind, "inspect", "--format={{.ID}} {{.Created.UnixNano}}"}, ids);
  Words made;
  for (const std::string_view line : sys::split(found, "\n")) {
    const auto words = sys::split(line);
    if (words.size() == 2 && sys::to_number<int64_t>(words[1]) >= time.time_since_epoch() / 1ns)
      made.emplace_back(words[0]);
  }
  return made;
}

// The networks that podman's containers are in, if those were made since then.
Words networks_made_since(sys::WallTime time, const Words& containers) {
  const std::string names = podman(
      {"container", "inspect", "--format={{range $name, $_ := .NetworkSettings.Networks}}{{$name}} {{end}}"},
      containers);
  Words networks;
  for (const std::string_view name : sys::split(names)) {
    if (!sys::has(networks, name) && !sys::is_among(name, "podman none host")) networks.emplace_back(name);
  }
  return made_since(time, "network", networks);
}

void remove_through_socket(const LedgerEntry& entry, sys::WallTime began) {
  const Engine engine{entry.socket, entry.account};
  if (entry.kind == LedgerEntry::Kind::kNetwork) {
    // podman can answer a request to make one with one that exists. The engine keeps any that is in use.
    const std::string target = "/networks/" + entry.id;
    if (parse_container_info(engine.get(target)).created_at >= began)
      engine.call("DELETE", target).wait(sys::now() + kRemovalPatience);
    return;
  }
  const std::string target =
      entry.kind == LedgerEntry::Kind::kPod ? pod_target(entry.id) : container_target(entry.id, false);
  // A container's nameless volumes go with it.
  if (entry.is_new || parse_container_info(engine.get(target + "/json")).created_at >= began)
    expect_done(insist(engine, "DELETE", target + "?force=true&v=true"), "remove", entry.id);
}

void remove_own(const std::vector<LedgerEntry>& entries, const LedgerTerms& terms) {
  const sys::WallTime began{terms.began_at};
  std::map<LedgerEntry::Kind, Words> local;
  // A pod takes its containers with it, and its infra container can go in no other way.
  for (const LedgerEntry::Kind kind :
       {LedgerEntry::Kind::kPod, LedgerEntry::Kind::kContainer, LedgerEntry::Kind::kNetwork}) {
    for (const LedgerEntry& entry : entries) {
      if (entry.is_own != true || entry.kind != kind) continue;
      if (terms.only_beneath && !entry.commands.empty() && !sys::has(entry.commands, *terms.only_beneath))
        continue;
      entry.socket.empty() ? local[kind].push_back(entry.id) : remove_through_socket(entry, began);
    }
  }
  Words& pods = local[LedgerEntry::Kind::kPod];
  const Words containers = made_since(began, "container", local[LedgerEntry::Kind::kContainer]);
  Words networks = made_since(began, "network", local[LedgerEntry::Kind::kNetwork]);
  for (std::string& network : networks_made_since(began, containers)) {
    if (!sys::has(networks, network)) networks.push_back(std::move(network));
  }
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
  podman({"rm", "--force", "--ignore", "--volumes"}, containers);
  podman({"network", "rm"}, networks);
}

}  // namespace

void clean_up_engines(const sys::User& user, const Ledger& ledger) {
  const LedgerTerms& terms = ledger.terms();
  const std::vector<LedgerEntry> entries = with_idle_reapers(ledger.entries());
  const auto home = StateDir::find(user);
  record::attempt([&] { stop_and_release(home, ledger, entries); });
  if (terms.removes) record::attempt([&] { remove_own(entries, terms); });
  if (!home) return;
  for (const Reader& reader : home->runs().has(ledger.run()) ? std::vector<Reader>{} : terms.readers)
    record::attempt([&] { remove_note(reader, ledger.run()); });
  ledger.close(*home);
}

}  // namespace jobhook::job
