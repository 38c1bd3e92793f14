#pragma once

#include "lib/sys/json.h"

namespace jobhook::sys {

// What a process waits for, as far as that tells a hang from work.
enum class WaitKind { kOther, kChild, kTimer, kFileServer, kRoom };
NLOHMANN_JSON_SERIALIZE_ENUM(WaitKind, {{WaitKind::kOther, "other"},
                                        {WaitKind::kChild, "child"},
                                        {WaitKind::kTimer, "timer"},
                                        {WaitKind::kFileServer, "file-server"},
                                        {WaitKind::kRoom, "room"}})

}  // namespace jobhook::sys
