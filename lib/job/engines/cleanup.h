#pragma once

#include "lib/job/store/ledger.h"
#include "lib/sys/user.h"

namespace jobhook::job {

// Does what only an engine can at a job's end, and closes the ledger. It logs its failures, and goes on.
// Volumes and images stay.
void clean_up_engines(const sys::User& user, const Ledger& ledger);

}  // namespace jobhook::job
