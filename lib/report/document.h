#pragma once

#include "lib/report/run.h"

namespace jobhook::report {

// As schemas/report.schema.json describes it.
Json document(const Run& run);

// An item of schemas/list.schema.json.
Json list_item(const Run& run);

}  // namespace jobhook::report
