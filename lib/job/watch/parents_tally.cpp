#include "lib/job/watch/parents_tally.h"

#include <array>

#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

constexpr std::array kSoleParents{"conmon", "crun", "runc"};

uint64_t rise(uint64_t before, uint64_t after) { return after - std::min(before, after); }

// A process's figures are those of its threads and those of the children that it has reaped.
std::optional<process::Io> io_of_children(pid_t pid) {
  auto io = process::read_io(pid);
  for (const auto& thread : sys::list_directory(process::proc_path(pid, "task"))) {
    const auto own = io ? process::read_io(pid, "task/" + thread.name + "/io") : std::nullopt;
    if (!own) return std::nullopt;
    io = {rise(own->read_chars, io->read_chars), rise(own->written_chars, io->written_chars)};
  }
  return io;
}

}  // namespace

void ParentsTally::update() {
  const auto init = process::read_stat(init_.pid);
  const auto parent =
      init && init->start_time == init_.start_time ? process::read_stat(init->parent) : std::nullopt;
  const auto io = parent && sys::has(kSoleParents, parent->name) ? io_of_children(parent->pid) : std::nullopt;
  // If init has been reaped meanwhile, its figures are in these already.
  if (!io || !process::is_running(init_)) return;
  parent_ = parent;
  io_ = *io;
}

std::optional<ProcessTotals::Figures> ParentsTally::gain() const {
  const auto io = parent_ ? io_of_children(parent_->pid) : std::nullopt;
  const auto parent = io ? process::read_stat(parent_->pid) : std::nullopt;
  // conmon goes on to become the engine's cleanup command.
  if (!parent || parent->start_time != parent_->start_time || parent->name != parent_->name)
    return std::nullopt;
  return ProcessTotals::Figures{
      rise(parent_->user_ticks, parent->user_ticks), rise(parent_->system_ticks, parent->system_ticks),
      process::Io{rise(io_.read_chars, io->read_chars), rise(io_.written_chars, io->written_chars)}};
}

}  // namespace jobhook::job
