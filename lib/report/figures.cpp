#include "lib/report/figures.h"

#include <algorithm>
#include <map>

#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::report {

void add_label_columns(Table& table, const std::vector<Labels>& rows,
                       const std::vector<std::string>& left_out) {
  for (const Label& label : kLabels) {
    const auto has_it = [&](const Labels& labels) { return (labels.*label.member).has_value(); };
    if (sys::has(left_out, label.key) || std::ranges::none_of(rows, has_it)) continue;
    table.columns.push_back({label.heading, Column::Kind::kName});
    for (size_t i = 0; i < rows.size(); ++i) table.rows[i].push_back((rows[i].*label.member).value_or("-"));
  }
}

std::string user_name(uid_t uid) {
  static std::map<uid_t, std::string> known;
  const auto [at, is_new] = known.try_emplace(uid);
  if (is_new) at->second = sys::account_of(uid).name;
  return at->second.empty() ? std::to_string(uid) : at->second;
}

RunFigures figures_of(const RunRecord& run) {
  const record::Launcher launcher = run.launcher.value_or(record::Launcher{});
  const auto index = launcher.array_index();
  const auto outcome = run.outcome();
  return {.job = run.job,
          .run = run.id,
          .uid = run.uid,
          .host = run.host,
          .started_at = sys::format_time(run.started_at),
          .ended_at = run.ended_at ? std::optional{sys::format_time(*run.ended_at)} : std::nullopt,
          .outcome = outcome ? std::optional{std::string{name_of(*outcome)}} : std::nullopt,
          .seconds = run.seconds(),
          .tasks = run.tasks().size(),
          .oom_kills = run.oom_kills.size(),
          .leftovers = run.leftover_count(),
          .limit = run.limits.memory,
          .usage = run.usage,
          .asked = run.memory_asked(),
          .labels = {user_name(run.uid), launcher.name, launcher.account, launcher.partition,
                     index ? std::optional{std::to_string(*index)} : std::nullopt}};
}

}  // namespace jobhook::report
