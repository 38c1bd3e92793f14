#include <fmt/format.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hook/records.h"
#include "lib/report/comparison.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

struct CompareArguments {
  std::string job;
  std::string run;
  std::string with;
  bool json = false;
  bool markdown = false;
};

report::Comparison compare_runs(const job::Context& context, const CompareArguments& arguments) {
  const std::string job = job_named(arguments.job).value();
  const report::Store store = settled_store(context, job);
  const auto runs =
      require_runs(context, store, job, run_named(arguments.run), arguments.with.empty() ? 2 : 1);
  const auto earlier = [&] {
    // A run's id is letters and digits.
    if (arguments.with.find_first_of("./") != std::string::npos || sys::exists(arguments.with))
      return report::load_profile(arguments.with);
    if (!arguments.with.empty())
      return report::profile_of(require_runs(context, store, job, run_named(arguments.with), 1).front());
    if (runs.size() > 1) return report::profile_of(runs.back());
    sys::refuse("job {} has no run before {}; name a saved `report --json` with --with FILE", sys::quote(job),
                runs.front().id);
  };
  return report::compare(earlier(), report::profile_of(runs.front()));
}

Handler declare_compare(CLI::App& app) {
  const auto arguments = std::make_shared<CompareArguments>();
  app.add_option("job", arguments->job, "The job")->type_name("JOB")->required();
  app.add_option("--run", arguments->run, "Which run; by default, the latest")->type_name("ID|latest");
  app.add_option("--with", arguments->with, "A run, or a saved `report --json`; by default, the run before")
      ->type_name("ID|FILE");
  auto* json = app.add_flag("--json", arguments->json, "Print one JSON document");
  app.add_flag("--markdown", arguments->markdown, "Print Markdown, for a CI job's summary")->excludes(json);
  return [arguments](const Options& options) {
    const report::Comparison comparison = compare_runs(options.context(), *arguments);
    fmt::print("{}", arguments->json       ? sys::to_text(report::comparison_json(comparison), 2) + "\n"
                     : arguments->markdown ? report::comparison_markdown(comparison)
                                           : report::comparison_text(comparison, output_width()));
    return kSuccess;
  };
}

const Command kCompare{Topic::kRecords, "compare", "Set two runs side by side, by step and by command",
                       declare_compare};

}  // namespace
}  // namespace jobhook::hook
