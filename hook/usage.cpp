#include <fmt/format.h>

#include <memory>
#include <string>
#include <utility>

#include "hook/listing.h"
#include "hook/records.h"
#include "hook/users.h"
#include "lib/report/totals.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

struct UsageArguments {
  std::string by = "job";
  Span span;
  bool all_users = false;
  bool json = false;
  bool csv = false;
};

report::Groups sum_records(const job::Context& context, const UsageArguments& arguments,
                           const report::Selection& selection) {
  report::Groups groups;
  report::each_run(
      settled_store(context, std::nullopt), selection, print_warning, [&](const report::RunRecord& run) {
        if (arguments.all_users && run.uid != context.user.uid)
          return true;  // A copy that --run-as has made.
        if (arguments.by == "host") {
          for (const report::RunRecord& part : run.hosts()) groups[part.host].add(report::figures_of(part));
        } else {
          report::RunFigures figures = report::figures_of(run);
          figures.labels.user =
              report::user_name(context.user.uid);  // Also for a copy of a record of root's.
          const auto* label = std::ranges::find(report::kLabels, arguments.by, &report::Label::key);
          groups[arguments.by == "job" ? run.job : (figures.labels.*label->member).value_or("(none)")].add(
              figures);
        }
        return true;
      });
  return groups;
}

int show_usage(const Options& options, UsageArguments arguments) {
  arguments.by = sys::lower(sys::trim(arguments.by));
  if (!sys::has(sys::split("user job host account partition"), arguments.by))
    sys::refuse("--by: {} is not known; use user, job, host, account or partition", sys::quote(arguments.by));
  const report::Selection selection = arguments.span.selection();
  report::Groups groups;
  if (arguments.all_users) {
    const auto read = [&](const job::Context& context, const Emit& emit) {
      for (const auto& [name, totals] : sum_records(context, arguments, selection))
        emit({{"name", name}, {"totals", totals}});
    };
    read_as_each_user(options, read, [&](const Json& group) {
      groups[group.at("name")].add(group.at("totals").get<report::Totals>());
    });
  } else {
    groups = sum_records(options.context(), arguments, selection);
  }

  if (arguments.json) {
    JsonArray array;
    for (const auto& [name, totals] : groups) array.print(report::usage_item(name, totals, arguments.by));
    array.close();
  } else {
    fmt::print("{}", arguments.csv ? report::usage_csv(groups, arguments.by)
                                   : fitted(report::usage_table(groups, arguments.by,
                                                                {arguments.all_users ? "" : "user"})));
  }
  return kSuccess;
}

Handler declare_usage(CLI::App& app) {
  const auto arguments = std::make_shared<UsageArguments>();
  app.add_option("--by", arguments->by, "user, job, host, account or partition; by default job")
      ->type_name("KEY");
  arguments->span.declare(app);
  app.add_flag("--all-users", arguments->all_users, "As root, sum every user's records");
  auto* json = app.add_flag("--json", arguments->json, "Print a JSON array");
  app.add_flag("--csv", arguments->csv, "Print CSV")->excludes(json);
  return [arguments](const Options& options) { return show_usage(options, *arguments); };
}

const Command kUsage{Topic::kRecords, "usage", "Sum runs, CPU time, and memory asked for and used",
                     declare_usage};

}  // namespace
}  // namespace jobhook::hook
