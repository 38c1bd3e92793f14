#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

// What commands have needed, for `job.fit`. A command is known by a hash, which is the same in another
// checkout folder and with other temporary files. Commands that share one have the higher peak.
namespace jobhook::record {

using CommandKey = uint32_t;
using Peaks = std::unordered_map<CommandKey, uint64_t>;  // In bytes.

inline constexpr size_t kMostCommands = 65'536;
// A process that stays below this is neither remembered nor held.
inline constexpr uint64_t kLeastPeak = uint64_t{4} << 20;

CommandKey key_of_command(std::string_view name, const std::vector<std::string>& arguments);
// Under this key is the highest peak of all the program's commands.
CommandKey key_of_program(std::string_view name);

void raise_peak(Peaks& peaks, CommandKey key, uint64_t bytes);
// `later` with what `earlier` has on other commands, as far as there is room. The smallest are left out
// first.
Peaks updated(const Peaks& earlier, const Peaks& later);

// "KEY:KIB " for each, so that texts can be joined. The parser throws if one is damaged.
std::string to_text(const Peaks& peaks);
void parse_peaks(std::string_view text, Peaks& peaks);

}  // namespace jobhook::record
