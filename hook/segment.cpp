#include <fmt/format.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hook/records.h"
#include "lib/job/control/jobs.h"
#include "lib/job/shm/segments.h"
#include "lib/report/terminal.h"
#include "lib/report/words.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

struct SegmentArguments {
  std::string job;
  std::string run;
  std::string name;
  std::string size;
  std::string backend;
  bool as_json = false;
};

config::Segment segment_to_create(SegmentArguments given) {
  // As `--segment` spells it.
  if (const size_t equals = given.name.rfind('='); given.size.empty() && equals != std::string::npos) {
    given.size = given.name.substr(equals + 1);
    given.name.resize(equals);
  }
  if (given.size.empty())
    sys::refuse("the segment {} has no size; give one such as 64M", sys::quote(given.name));
  return config::parse_segment(given.name,
                               given.backend.empty() ? given.size : given.size + ":" + given.backend);
}

void print_segments(const std::vector<shm::SegmentFile>& segments, bool as_json) {
  using Kind = report::Column::Kind;
  report::Table table{.columns = {{"NAME", Kind::kName}, {"SIZE"}, {"BACKEND", Kind::kWord}}};
  for (const shm::SegmentFile& segment : segments)
    table.rows.push_back({segment.name, report::size_text(segment.size), segment.backend});
  fmt::print("{}", as_json ? sys::to_text(Json(segments), 2) + "\n" : report::table_text(table));
}

Handler declare_segment(CLI::App& arguments) {
  const auto given = std::make_shared<SegmentArguments>();
  const auto declare = [&](const char* name, const char* summary) {
    CLI::App* action = arguments.add_subcommand(name, summary)->fallthrough();
    action->add_option("JOB", given->job, "The job's name")->required();
    declare_run_option(*action, given->run);
    return action;
  };
  CLI::App* create = declare("create", "Make a segment, charged to the job");
  create->add_option("NAME", given->name, "The segment's name")->required();
  create->add_option("SIZE,--size", given->size, "Its size, such as 64M");
  create->add_option("--backend", given->backend, "posix (the default), hugetlb, sysv or auto");
  CLI::App* list = declare("list", "Show the job's segments");
  list->add_flag("--json", given->as_json, "Print JSON");
  declare("unlink", "Remove a segment's name; its memory goes with its last user")
      ->add_option("NAME", given->name, "The segment's name")
      ->required();
  arguments.require_subcommand(1);

  return [given, create, list](const Options& options) {
    const auto wanted = create->parsed() ? std::optional{segment_to_create(*given)} : std::nullopt;
    const job::Context context = options.context();
    job::Run run = job::require_running_job(context, job_named(given->job).value(), run_named(given->run));
    if (wanted) {
      job::create_segment(context, run, *wanted);
    } else if (list->parsed()) {
      print_segments(job::list_segments(run), given->as_json);
    } else {
      job::unlink_segment(run, given->name);
    }
    return kSuccess;
  };
}

const Command kSegment{Topic::kJobs, "segment",
                       "Create, list or unlink a running job's shared-memory segments", declare_segment};

}  // namespace
}  // namespace jobhook::hook
