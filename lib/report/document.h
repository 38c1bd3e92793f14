#pragma once

#include "lib/report/run.h"

namespace jobhook::report {

Json time_json(std::optional<sys::WallTime> time);

// As schemas/report.schema.json describes it.
Json document(const RunRecord& run);

// An item of schemas/list.schema.json.
Json list_item(const RunRecord& run);

}  // namespace jobhook::report
