#pragma once

#include "lib/report/findings.h"
#include "lib/report/history.h"

namespace jobhook::report {

// What `check` makes of a job's runs.
struct Verdict {
  size_t runs = 0;
  size_t tasks = 0;
  bool has_findings = false;
  bool has_escapes = false;
  bool has_doubts = false;
  bool is_running = false;
  Sentences reasons;

  void judge(const RunRecord& run);
};

// A record that can't be read is a doubt.
Verdict judge_every_run(const Store& store, const std::string& job);

}  // namespace jobhook::report
