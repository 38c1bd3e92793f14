#pragma once

#include "lib/report/history.h"

namespace jobhook::report {

struct Removed {
  uint64_t records = 0;
  uint64_t bytes = 0;
};

// Removes the records of runs that ended before `cutoff`. One that can't be read stays.
Removed remove_older(const Store& store, sys::WallTime cutoff, const Complain& complain);

}  // namespace jobhook::report
