#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/report/run.h"

// Java and Node take only a share of a memory limit for their heap, so they can run out far below it.
namespace jobhook::report {

struct HeapUse {
  record::Heap heap;
  double used = 0;  // At most.

  // The most that it can have under a limit, if that is known.
  [[nodiscard]] std::optional<double> room_under(std::optional<double> limit) const;
  // The least limit that gives it so much room. It is 0 if the limit makes no difference.
  [[nodiscard]] double limit_for(double room) const;
  // The same for the room that it has been seen to need.
  [[nodiscard]] double limit_needed() const;
  [[nodiscard]] bool was_nearly(double room) const;
  // One large array that does not fit is refused before any of it is in memory.
  [[nodiscard]] bool may_fail_unseen(double room) const;

  // "Java", and "-Xmx".
  [[nodiscard]] const char* runtime_name() const;
  [[nodiscard]] const char* option() const;
};

std::vector<HeapUse> heaps_of(const TaskRecord& task);

}  // namespace jobhook::report
