#include "lib/report/trace_lines.h"

#include <fmt/format.h>

#include "lib/report/words.h"

namespace jobhook::report {
namespace {

void tell_trace(const std::string& subject, const record::TraceCounts& trace, Sentences& all) {
  std::string counts =
      trace.events_written ? counted(*trace.events_written, "event") : size_text(trace.bytes);
  if (trace.events_lost) counts += fmt::format(", {} lost", *trace.events_lost);
  all.push_back(fmt::format("{} ({}): {}", subject, counts, trace.path));
  if (trace.problem) all.push_back(fmt::format("It is not whole: {}.", *trace.problem));
}

std::string occasion_of(const record::TraceSnapshot& snapshot) {
  if (snapshot.reason == "out-of-memory") return "Flight record of an OOM kill";
  return snapshot.reason == "timeout" ? "Flight record of a timeout" : "Snapshot";
}

}  // namespace

Sentences trace_lines(const RunRecord& run) {
  Sentences all;
  for (const RunRecord& part : run.hosts()) {
    if (!part.trace) continue;
    const std::string where = run.on_host(part.host);
    tell_trace("Kernel trace" + where, *part.trace, all);
    for (const record::TraceSnapshot& snapshot : part.trace->snapshots)
      tell_trace(occasion_of(snapshot) + where, snapshot, all);
  }
  return all;
}

}  // namespace jobhook::report
