#include "lib/process/heap.h"

#include <algorithm>
#include <cstring>

#include "lib/process/files.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {
namespace {

using Text = std::string_view;

// Bytes, or with one of Java's letters after them.
std::optional<uint64_t> java_size(Text text) {
  const size_t unit = text.empty() ? Text::npos : Text{"kmgt"}.find(sys::lower(text).back());
  if (unit == Text::npos) return sys::to_number<uint64_t>(text);
  const auto number = sys::to_number<uint32_t>(text.substr(0, text.size() - 1));
  return number ? std::optional{uint64_t{*number} << (10 * (unit + 1))} : std::nullopt;
}

void take_option(HeapOptions& options, Text runtime, Text word) {
  const Text name = word.substr(0, word.find('='));
  const Text value = word.substr(std::min(name.size() + 1, word.size()));
  if (runtime == "node") {
    if (const auto mebibytes = sys::to_number<uint32_t>(value);
        mebibytes && sys::is_among(name, "--max-old-space-size --max_old_space_size"))
      options.size = uint64_t{*mebibytes} << 20;
  } else if (word.starts_with("-Xmx") || name == "-XX:MaxHeapSize") {
    options.size = java_size(word.starts_with("-Xmx") ? word.substr(4) : value);
  } else if (const auto percent = sys::to_number<unsigned>(value.substr(0, value.find('.')));
             percent > 0U && percent <= 100U && name == "-XX:MaxRAMPercentage") {
    options.percent = *percent;
  }
}

}  // namespace

std::optional<std::string> read_runtime(const Stat& stat) {
  const std::string program = sys::base_name(sys::read_link(live_path(stat, "exe")));
  if (program == "java") return program;
  return sys::is_among(program, "node nodejs") ? std::optional<std::string>{"node"} : std::nullopt;
}

HeapOptions parse_heap_options(std::string_view runtime, const std::vector<std::string>& arguments,
                               const std::vector<std::string>& environment) {
  const Text variables =
      runtime == "node" ? "NODE_OPTIONS" : "JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS";
  HeapOptions options;
  for (const Text variable : environment) {
    const size_t equals = variable.find('=');
    if (!sys::is_among(variable.substr(0, equals), variables)) continue;
    for (const Text word : sys::split(variable.substr(equals + 1), " \t\r\n\"'"))
      take_option(options, runtime, word);
  }
  for (const std::string& word : arguments) take_option(options, runtime, word);
  return options;
}

std::string find_jvm_counters(const Stat& stat) {
  if (stat.state == 'D') return "";  // It may be holding the lock on its memory map.
  const std::string maps = sys::read_kernel_file(live_path(stat, "maps")).value_or("");
  const size_t start = maps.find("/tmp/hsperfdata_");
  return start == std::string::npos ? "" : maps.substr(start, maps.find('\n', start) - start);
}

std::optional<JvmMemory> read_jvm_memory(const Stat& stat, const std::string& counters) {
  constexpr size_t kLargestCounters = 64 << 10;
  // Whatever holds the process up may hold up its file system too.
  if (counters.empty() || (stat.state != 'R' && stat.state != 'S')) return std::nullopt;
  return parse_jvm_memory(FileView{stat}.read(counters, kLargestCounters));
}

// Each counter's name is followed by its value, at the next multiple of 8. Those of the heap are named
// sun.gc.generation.N.space.M.used.
std::optional<JvmMemory> parse_jvm_memory(std::string_view counters) {
  constexpr Text kPrefix = "sun.gc.";
  constexpr uint64_t kLargestHeap = uint64_t{1} << 48;
  JvmMemory memory;
  for (size_t at = counters.find(kPrefix); at != Text::npos; at = counters.find(kPrefix, at)) {
    const size_t end = std::min(counters.find('\0', at), counters.size());
    const Text name = counters.substr(at, end - at);
    at = (end + 8) / 8 * 8;
    uint64_t used = 0;
    if (name.ends_with(".used") && at + sizeof used <= counters.size())
      std::memcpy(&used, &counters[at], sizeof used);
    if (used > kLargestHeap) return std::nullopt;
    if (name.starts_with("sun.gc.generation.")) memory.heap += used;
    if (name == "sun.gc.metaspace.used") memory.metaspace = used;
  }
  return memory.heap > 0 ? std::optional{memory} : std::nullopt;
}

}  // namespace jobhook::process
