#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Each parser refuses a bad value with a message that starts with `subject`, the key or flag it came from.
namespace jobhook::config {

// The words between commas or blanks. They point into `text`.
std::vector<std::string_view> split_list(std::string_view text);

// Bytes. Every spelling of a unit is binary: 4G, 4g, 4Gi, 4GiB, 4 GB, 1.5g. Also 2e9.
uint64_t parse_size(std::string_view text, std::string_view subject);
// The reverse, for messages. Unlike a report, they must tell 1025 MiB from 1 GiB.
std::string size_text(uint64_t bytes);
// A size that a process could start in.
uint64_t parse_memory_limit(std::string_view text, std::string_view subject);
// 90s, 15m, 2h, 30d, 1h30m, 01:30:00, 2-12 or 2-12:00:00. A bare number is seconds.
std::chrono::milliseconds parse_duration(std::string_view text, std::string_view subject);
uint64_t parse_count(std::string_view text, std::string_view subject, uint64_t most);
// 20% or 20.
double parse_percent(std::string_view text, std::string_view subject);
double parse_cpus(std::string_view text, std::string_view subject);
// TERM, SIGTERM, term, 15 or RTMIN+3.
int parse_signal(std::string_view text, std::string_view subject);

}  // namespace jobhook::config
