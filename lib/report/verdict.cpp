#include "lib/report/verdict.h"

#include <fmt/format.h>

namespace jobhook::report {

void Verdict::judge(const RunRecord& run) {
  const auto note = [&](const Sentences& sentences) {
    for (const std::string& sentence : sentences)
      reasons.push_back(fmt::format("Run {}: {}", run.id, sentence));
    return !sentences.empty();
  };
  ++runs;
  tasks += run.tasks().size();
  has_findings |= note(findings(run));
  has_escapes |= note(escapes(run));
  has_doubts |= note(doubts(run));
  is_running |= !run.ended_at;
}

Verdict judge_every_run(const Store& store, const std::string& job) {
  Verdict verdict;
  const auto doubt = [&](const std::string& why) {
    verdict.has_doubts = true;
    verdict.reasons.push_back(fmt::format("A record was not read: {}.", why));
  };
  each_run(store, {.job = job}, doubt, [&](const RunRecord& run) {
    verdict.judge(run);
    return true;
  });
  return verdict;
}

}  // namespace jobhook::report
