#include "lib/job/usage/describe.h"

#include <algorithm>
#include <utility>

#include "lib/process/heap.h"
#include "lib/process/meter.h"
#include "lib/process/roles.h"
#include "lib/process/tree.h"
#include "lib/process/waiting.h"
#include "lib/record/command_line.h"
#include "lib/record/harmless.h"
#include "lib/record/masking.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

using config::CommandDetail;

std::optional<record::Heap> describe_heap(const process::Stat& stat,
                                          const std::vector<std::string>& arguments) {
  auto runtime = arguments.empty() ? std::nullopt : process::read_runtime(stat);
  if (!runtime) return std::nullopt;
  const auto [size, percent] =
      process::parse_heap_options(*runtime, arguments, process::read_environment(stat.pid));
  return record::Heap{std::move(*runtime), size, percent};
}

}  // namespace

std::optional<std::vector<std::string>> recordable_command(CommandDetail detail,
                                                           const std::vector<std::string>& arguments,
                                                           const process::FileView& files) {
  if (arguments.empty() || detail == CommandDetail::kNames) return std::nullopt;
  if (detail == CommandDetail::kWhole) return record::abridged(record::masked(arguments));
  return record::abridged(
      record::harmless_part(arguments, [&](std::string_view path) { return files.has(path); }));
}

std::string recordable_name(CommandDetail detail, const std::string& name,
                            const std::vector<std::string>& arguments) {
  if (detail == CommandDetail::kWhole) return sys::valid_utf8(record::masked({name}).front());
  const bool may_be_title = arguments.empty() || arguments.front().starts_with(name);
  return sys::valid_utf8(may_be_title ? record::harmless_name(name) : name);
}

std::string recordable_name_of_leftover(CommandDetail detail, const record::NamedProcess& leftover) {
  // There can be a thousand, and most names are one word.
  if (record::harmless_name(leftover.name) == leftover.name) return leftover.name;
  return recordable_name(detail, leftover.name, process::read_arguments(leftover.pid));
}

record::Process describe_process(const process::Stat& stat, CommandDetail detail,
                                 const record::Process& known, std::vector<std::string>& arguments) {
  // First, so that a process that is exiting has no command line, rather than one that lacks its files.
  const process::FileView files{stat};
  if (arguments.empty()) arguments = process::read_command_line(stat);
  const process::Resident resident = process::read_resident(stat);
  return {
      .pid = stat.pid,
      .parent = stat.parent,
      .name = recordable_name(detail, stat.name, arguments),
      .argv = recordable_command(detail, arguments, files),
      .peak = std::max(sys::minus(resident.peak, resident.file), resident.without_cache()),
      .resident = resident.without_cache(),
      .cpu_seconds = process::seconds_of_ticks(stat.own_ticks),
      .started_at = sys::format_time(process::start_of(stat)),
      .last_seen_at = sys::format_time(sys::wall_time()),
      .shared = resident.shared,
      .mapped = resident.file,
      .role = known.role || detail == CommandDetail::kNames ? known.role : process::role_of(stat, arguments),
      .heap = known.heap ? known.heap : describe_heap(stat, arguments)};
}

record::StoppedProcess describe_activity(const process::Stat& stat, CommandDetail detail) {
  record::StoppedProcess described{describe_process(stat, detail), std::string(1, stat.state)};
  if (const auto wait = process::waiting_on(stat, detail != CommandDetail::kNames)) {
    described.waiting_on = wait->text;
    described.wait = wait->kind;
  }
  return described;
}

std::vector<record::StoppedProcess> describe_tree(const RunState& run, std::vector<process::Stat> processes) {
  std::erase_if(processes, [](const process::Stat& stat) { return stat.is_dead(); });
  std::vector<record::StoppedProcess> tree;
  for (const process::Stat& stat : process::in_tree_order(std::move(processes)))
    tree.push_back(describe_activity(stat, run.command_detail));
  return tree;
}

}  // namespace jobhook::job
