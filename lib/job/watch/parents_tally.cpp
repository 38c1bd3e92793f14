#include "lib/job/watch/parents_tally.h"

#include <array>

#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr std::array kSoleParents{"conmon", "crun", "runc"};

uint64_t rise(uint64_t before, uint64_t after) { return after - std::min(before, after); }

}  // namespace

// A process's figures are those of its threads and those of the children that it has reaped.
std::optional<process::Io> io_of_children(pid_t pid) {
  process::Io own;
  for (const auto& thread : sys::list_directory(process::proc_path(pid, "task"))) {
    const auto io = process::read_io(pid, "task/" + thread.name + "/io").value_or(process::Io{});
    own = {own.read_chars + io.read_chars, own.written_chars + io.written_chars};
  }
  return io_between(own, process::read_io(pid));
}

std::optional<process::Io> io_between(const std::optional<process::Io>& before,
                                      const std::optional<process::Io>& after) {
  if (!before || !after) return std::nullopt;
  return process::Io{rise(before->read_chars, after->read_chars),
                     rise(before->written_chars, after->written_chars)};
}

void ParentsTally::update() {
  const auto init = process::read_stat(init_.pid);
  const auto parent =
      init && init->start_time == init_.start_time ? process::read_stat(init->parent) : std::nullopt;
  if (!parent || !sys::has(kSoleParents, parent->name)) return;
  const auto io = io_of_children(parent->pid);
  // If init has been reaped meanwhile, its figures are in these already.
  if (!process::is_running(init_)) return;
  parent_ = parent;
  io_ = io;
}

std::optional<ProcessTotals::Figures> ParentsTally::gain() const {
  const auto io = parent_ ? io_of_children(parent_->pid) : std::nullopt;
  const auto parent = parent_ ? process::read_stat(parent_->pid) : std::nullopt;
  // conmon goes on to become the engine's cleanup command.
  if (!parent || parent->start_time != parent_->start_time || parent->name != parent_->name)
    return std::nullopt;
  return ProcessTotals::Figures{rise(parent_->user_ticks, parent->user_ticks),
                                rise(parent_->system_ticks, parent->system_ticks), io_between(io_, io)};
}

}  // namespace jobhook::job
