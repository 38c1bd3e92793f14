#include <fmt/format.h>

#include <functional>
#include <map>

#include "hook/listing.h"
#include "hook/records.h"
#include "hook/users.h"
#include "lib/config/units.h"
#include "lib/report/csv.h"
#include "lib/report/document.h"
#include "lib/report/prometheus.h"
#include "lib/report/summary.h"
#include "lib/report/terminal.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

struct ListArguments {
  std::optional<std::string> job;
  std::vector<std::string> states;
  std::vector<std::string> outcomes;
  Span span;
  std::optional<std::string> limit;
  bool all_users = false;
  bool json = false;
  bool csv = false;
  bool prometheus = false;
};

// Each of `given` in its own spelling. With none given, nothing is ruled out.
std::vector<std::string> chosen_words(const std::vector<std::string>& given, std::string_view flag,
                                      const std::vector<std::string>& known) {
  std::vector<std::string> words;
  for (const std::string& text : given) {
    std::string word = sys::lower(sys::trim(text));
    std::ranges::replace_if(
        word, [](char c) { return c == '_' || c == ' '; }, '-');
    if (word == "oom") word = report::name_of(report::Outcome::kOutOfMemory);
    if (!sys::has(known, word)) {
      sys::refuse("{}: {} is not known{}", flag, sys::quote(text), sys::did_you_mean(word, known));
    }
    words.push_back(std::move(word));
  }
  return words;
}

struct Filter {
  std::vector<std::string> states;
  std::vector<std::string> outcomes;
  uint64_t limit = UINT64_MAX;
  report::Selection selection;

  explicit Filter(const ListArguments& arguments)
      : states{chosen_words(arguments.states, "--state", {"running", "ended"})},
        outcomes{chosen_words(arguments.outcomes, "--outcome",
                              {report::kOutcomeNames.begin(), report::kOutcomeNames.end()})},
        selection{arguments.span.selection()} {
    if (arguments.limit) limit = config::parse_count(*arguments.limit, "--limit", UINT32_MAX);
    selection.job = job_named(arguments.job);
    selection.latest_of_each_job = arguments.prometheus;
  }

  [[nodiscard]] bool keeps(const report::RunRecord& run) const {
    const auto outcome = run.outcome();
    return (states.empty() || sys::has(states, outcome ? "ended" : "running")) &&
           (outcomes.empty() || (outcome && sys::has(outcomes, report::name_of(*outcome))));
  }
};

// Shows each run's figures and, for --json, its item. The newest comes first.
using Show = std::function<void(const report::RunFigures&, const Json& item)>;

void each_of_user(const job::Context& context, const ListArguments& arguments, const Filter& filter,
                  const Show& show) {
  uint64_t room = filter.limit;
  report::each_run(settled_store(context, filter.selection.job), filter.selection, print_warning,
                   [&](const report::RunRecord& run) {
                     const bool is_copy =
                         arguments.all_users && run.uid != context.user.uid;  // Made by --run-as.
                     if (is_copy || !filter.keeps(run)) return true;
                     std::ranges::for_each(run.warnings, print_warning);
                     show(report::figures_of(run), arguments.json ? report::list_item(run) : Json{});
                     return --room > 0;
                   });
}

void each_listed(const Options& options, const ListArguments& arguments, const Filter& filter,
                 const Show& show) {
  if (!arguments.all_users) return each_of_user(options.context(), arguments, filter, show);
  const auto read = [&](const job::Context& context, const Emit& emit) {
    each_of_user(context, arguments, filter, [&](const report::RunFigures& run, const Json& item) {
      emit({{"run", run}, {"item", item}});
    });
  };
  std::multimap<std::string, std::pair<report::RunFigures, Json>, std::greater<>> by_start;
  read_as_each_user(options, read, [&](const Json& line) {
    const auto run = line.at("run").get<report::RunFigures>();
    by_start.emplace(run.started_at, std::pair<report::RunFigures, Json>(run, line.at("item")));
    if (by_start.size() > filter.limit) by_start.erase(std::prev(by_start.end()));
  });
  for (const auto& [start, listed] : by_start) show(listed.first, listed.second);
}

int show_list(const Options& options, const ListArguments& arguments) {
  using report::RunFigures;
  const Filter filter{arguments};
  const auto each = [&](const Show& show) { each_listed(options, arguments, filter, show); };
  if (arguments.json) {
    JsonArray array;
    each([&](const RunFigures& /*run*/, const Json& item) { array.print(item); });
    array.close();
  } else if (arguments.csv) {
    fmt::print("{}", report::list_csv_heading());
    each([](const RunFigures& run, const Json& /*item*/) { fmt::print("{}", report::list_csv_line(run)); });
  } else if (arguments.prometheus) {
    report::Metrics metrics;
    each([&](const RunFigures& run, const Json& /*item*/) { metrics.add(run); });
    fmt::print("{}", metrics.text());
  } else {
    report::Table table = report::list_table();
    std::vector<report::Labels> labels;
    each([&](const RunFigures& run, const Json& /*item*/) {
      table.rows.push_back(report::list_row(run));
      labels.push_back(run.labels);
    });
    report::add_label_columns(table, labels, {arguments.all_users ? "" : "user"});
    fmt::print("{}", fitted(std::move(table)));
  }
  return kSuccess;
}

Handler declare_list(CLI::App& app) {
  const auto arguments = std::make_shared<ListArguments>();
  app.add_option("job", arguments->job, "Only this job's runs")->type_name("JOB");
  app.add_option("--state", arguments->states, "running or ended")
      ->type_name("STATE")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--outcome", arguments->outcomes,
                 "timeout, out-of-memory, cancelled, lost, failed, unknown or completed")
      ->type_name("OUTCOME")
      ->delimiter(',')
      ->allow_extra_args(false);
  arguments->span.declare(app);
  app.add_option("-n,--limit", arguments->limit, "Only the newest N")->type_name("N");
  app.add_flag("--all-users", arguments->all_users, "As root, list every user's runs");
  auto* json = app.add_flag("--json", arguments->json, "Print a JSON array");
  auto* csv = app.add_flag("--csv", arguments->csv, "Print CSV")->excludes(json);
  app.add_flag("--prometheus", arguments->prometheus, "Print metrics of each job's latest run")
      ->excludes(json, csv);
  return [arguments](const Options& options) { return show_list(options, *arguments); };
}

const Command kList{Topic::kRecords, "list", "List runs, newest first", declare_list};

}  // namespace
}  // namespace jobhook::hook
