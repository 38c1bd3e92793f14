#include <fmt/format.h>

#include <optional>
#include <string>

#include "hook/records.h"
#include "hook/users.h"
#include "lib/job/control/live.h"
#include "lib/report/retention.h"
#include "lib/report/words.h"
#include "lib/sys/numbers.h"

namespace jobhook::hook {
namespace {

struct Collected {
  size_t cgroups = 0;
  std::optional<double> retention_seconds;
  uint64_t records = 0;
  uint64_t bytes = 0;
  bool has_failed = false;
};
JOBHOOK_JSON(Collected, cgroups, retention_seconds, records, bytes, has_failed)

Collected collect_garbage(const job::Context& context) {
  const report::Store store = settled_store(context, std::nullopt);
  Collected collected{job::collect_orphans(context)};
  if (!context.settings.retention) return collected;
  const auto retention = *context.settings.retention;
  const auto removed = report::remove_older(store, sys::wall_time() - retention, [&](const std::string& why) {
    print_warning(why);
    collected.has_failed = true;
  });
  return {collected.cgroups, sys::seconds(retention), removed.records, removed.bytes, collected.has_failed};
}

int show_collected(const Collected& collected) {
  fmt::print("Finished any teardown that was left undone, and removed {}.\n",
             report::counted(collected.cgroups, "orphaned cgroup"));
  if (collected.retention_seconds) {
    fmt::print("Removed {} ({}) of runs that ended more than {} ago.\n",
               report::counted(collected.records, "record"), report::size_text(collected.bytes),
               report::duration_text(collected.retention_seconds));
  } else {
    fmt::print("Kept every record, since no retention is set.\n");
  }
  return collected.has_failed ? kFailure : kSuccess;
}

Handler declare_gc(CLI::App& arguments) {
  const auto all_users = std::make_shared<bool>();
  arguments.add_flag("--all-users", *all_users, "As root, clean up for every user");
  return [all_users](const Options& options) {
    if (!*all_users) return show_collected(collect_garbage(options.context()));
    Collected sum;
    read_as_each_user(
        options, [](const job::Context& context, const Emit& emit) { emit(collect_garbage(context)); },
        [&](const Json& line) {
          const auto one = line.get<Collected>();
          sum = {sum.cgroups + one.cgroups, sys::lesser(sum.retention_seconds, one.retention_seconds),
                 sum.records + one.records, sum.bytes + one.bytes, sum.has_failed || one.has_failed};
        });
    return show_collected(sum);
  };
}

const Command kGc{Topic::kRecords, "gc", "Clean up after crashes, and remove records past their retention",
                  declare_gc};

}  // namespace
}  // namespace jobhook::hook
