#include "lib/job/watch/build_servers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "lib/job/members/process_set.h"
#include "lib/job/store/escapes.h"
#include "lib/process/connections.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

// Checking may take at most one part in this many of a CPU.
constexpr int kCheckShare = 200;

struct BuildTool {
  std::string_view name;
  std::string_view client;  // Its process's name,
  std::string_view mark;    // and a part of one of its arguments.
  std::string_view server;  // Its process's name.
  std::string_view stop;
};

constexpr auto kBuildTools = std::to_array<BuildTool>({
    {"sccache", "sccache", "", "sccache", "sccache --stop-server"},
    {"Gradle", "java", "gradle", "java", "gradle --stop"},
    {"Maven", "mvnd", "", "java", "mvnd --stop"},
    {"Bazel", "bazel", "", "java", "bazel shutdown"},
});

bool has_mark(const BuildTool& tool, const std::vector<std::string>& arguments) {
  return std::ranges::any_of(arguments,
                             [&](const std::string& word) { return sys::contains(word, tool.mark); });
}

// One that only asks about its server, or stops it, hands over no work.
bool is_client(const BuildTool& tool, const process::Stat& stat) {
  if (stat.name != tool.client) return false;
  const std::vector<std::string> arguments = process::read_command_line(stat);
  return arguments.size() > 1 && has_mark(tool, arguments) &&
         std::ranges::none_of(arguments, [](const std::string& word) {
           return sys::is_among(word, "--show-stats --zero-stats --stop-server --stop --status shutdown");
         });
}

std::optional<process::Stat> server_of(const BuildTool& tool, const process::Stat& client) {
  const std::set<uint64_t> peers = process::tcp_peers_of(client.pid);
  for (const pid_t pid : peers.empty() ? std::vector<pid_t>{} : process::all_pids()) {
    auto stat = process::read_stat(pid);
    if (stat && stat->name == tool.server && has_mark(tool, process::read_command_line(*stat)) &&
        std::ranges::any_of(process::sockets_of(pid),
                            [&](uint64_t socket) { return peers.contains(socket); }))
      return stat;
  }
  return std::nullopt;
}

bool is_in_job(const Run& run, pid_t pid) {
  return std::ranges::any_of(run.started_tasks(), [&](const Task& task) {
    return std::ranges::count(process_set_for(run, task)->list(), pid, &process::Stat::pid) > 0;
  });
}

}  // namespace

void BuildServerFinder::check(const Run& run, const std::string& task_id,
                              const std::vector<process::Stat>& descendants) {
  const sys::Instant began = sys::now();
  if (began < next_check_) return;
  for (const BuildTool& tool : kBuildTools) {
    if (settled_.contains(tool.name)) continue;
    const auto client =
        std::ranges::find_if(descendants, [&](const process::Stat& stat) { return is_client(tool, stat); });
    const auto server = client == descendants.end() ? std::nullopt : server_of(tool, *client);
    if (!server) continue;
    settled_.insert(tool.name);
    if (std::ranges::count(descendants, server->pid, &process::Stat::pid) > 0 || is_in_job(run, server->pid))
      continue;
    record_escape(run, task_id, std::string{tool.name},
                  {fmt::format("the work of the {} server (pid {})", tool.name, server->pid),
                   fmt::format("it runs outside the job; use `{}` first, so that the job starts its own, and "
                               "add --job-daemons={}",
                               tool.stop, tool.server)});
  }
  next_check_ = began + std::min<sys::Duration>((sys::now() - began) * kCheckShare, 500ms);
}

}  // namespace jobhook::job
