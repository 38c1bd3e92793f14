#include "lib/process/roles.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "lib/process/meter.h"
#include "lib/process/tree.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

// pytest-xdist starts each worker with this program, and sends it the rest through a pipe.
bool is_worker(const std::vector<std::string>& arguments) {
  return !arguments.empty() && (arguments.back() == "import sys;exec(eval(sys.stdin.readline()))" ||
                                arguments.front().starts_with("[pytest-xdist "));
}

// Workers are numbered as they are started, and one that has crashed is not reaped before the end. A parent
// that has reaped anything so large may have lost some.
std::optional<size_t> number_of_worker(const Stat& worker, const Stat& parent) {
  constexpr double kLeastWorkersTime = 0.1;
  const std::vector<Stat> siblings = children(parent.pid);
  if (seconds_of_ticks(parent.user_ticks + parent.system_ticks - parent.own_ticks) >= kLeastWorkersTime ||
      std::ranges::count(siblings, worker.pid, &Stat::pid) == 0)
    return std::nullopt;
  return std::ranges::count_if(siblings, [&](const Stat& other) {
    if (std::pair{other.start_time, other.pid} >= std::pair{worker.start_time, worker.pid}) return false;
    const std::vector<std::string> arguments = read_command_line(other);
    return arguments.empty() ? other.name == worker.name : is_worker(arguments);
  });
}

}  // namespace

std::optional<std::string> role_of(const Stat& stat, const std::vector<std::string>& arguments) {
  // A title says more: it has the test.
  const auto parent = arguments.size() > 1 && is_worker(arguments) ? read_stat(stat.parent) : std::nullopt;
  const auto names_pytest = [](const std::string& word) {
    return sys::contains(word, "pytest") || word.ends_with("py.test");
  };
  if (!parent || std::ranges::none_of(read_command_line(*parent), names_pytest)) return std::nullopt;
  const auto number = number_of_worker(stat, *parent);
  return number ? fmt::format("pytest worker gw{}", *number) : fmt::format("pytest worker, pid {}", stat.pid);
}

}  // namespace jobhook::process
