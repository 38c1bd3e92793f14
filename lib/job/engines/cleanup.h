#pragma once

#include <optional>
#include <vector>

#include "lib/job/store/ledger.h"
#include "lib/sys/user.h"

// What only an engine can do at a job's end. Each logs its failures, and goes on.
namespace jobhook::job {

void stop_escaped(const std::vector<LedgerEntry>& entries, sys::Duration grace,
                  const std::optional<sys::Account>& account);
// Volumes and images stay.
void remove_own(const std::vector<LedgerEntry>& entries, const std::optional<sys::Account>& account);

}  // namespace jobhook::job
