#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/engine/plan.h"

// The file that jobhook owns in an engine's NAME.conf.d directory, or in that of its systemd unit.
namespace jobhook::engine {

// Engines read drop-ins in order of name, and the last word wins.
inline constexpr const char* kDropInName = "zz-jobhook.conf";

// NAME.conf, then its drop-ins that end in `suffix`. `drop_in` is among them even if it is not there.
std::vector<std::string> files_around(const std::string& drop_in, std::string_view suffix);

// Whether its settings take the place of those in the engine's other files, or add to them.
enum class DropIn { kOverrides, kAppends };

// Both refuse to touch a file that jobhook did not write.
void put_drop_in(Plan& plan, const std::string& path, DropIn kind, const std::string& settings);
void remove_drop_in(Plan& plan, const std::string& path);

}  // namespace jobhook::engine
