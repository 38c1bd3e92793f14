#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/process/stat.h"

// Java and Node give their heap only a share of the memory limit that they see, unless they are told a size.
namespace jobhook::process {

struct HeapOptions {
  std::optional<uint64_t> size;
  std::optional<double> percent;  // Of the limit.
};

// "java" or "node", if the process runs that, whatever it calls itself.
std::optional<std::string> read_runtime(const Stat& stat);

// What the runtime's options say of its heap. Those on the command line beat those in its variables.
HeapOptions parse_heap_options(std::string_view runtime, const std::vector<std::string>& arguments,
                               const std::vector<std::string>& environment);

// A JVM publishes its counters in a file, for tools such as jstat. Empty if this one does not.
std::string find_jvm_counters(const Stat& stat);
struct JvmMemory {
  uint64_t heap = 0;  // In use, with the garbage.
  uint64_t metaspace = 0;
};
std::optional<JvmMemory> read_jvm_memory(const Stat& stat, const std::string& counters);
std::optional<JvmMemory> parse_jvm_memory(std::string_view counters);

}  // namespace jobhook::process
