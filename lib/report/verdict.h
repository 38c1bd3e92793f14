#pragma once

#include "lib/report/findings.h"
#include "lib/report/history.h"

namespace jobhook::report {

// The kinds of finding and escape that a check can excuse.
struct Excused {
  bool builds = false;
  bool execs = false;
  bool sruns = false;
  bool container_kills = false;  // At a container's own limit.
  bool leftovers = false;
};

// What `check` makes of a job's runs.
struct Verdict {
  Excused excused;
  size_t runs = 0;
  size_t tasks = 0;
  bool has_findings = false;
  bool has_escapes = false;
  bool has_doubts = false;
  bool has_excused = false;
  bool is_running = false;
  Sentences reasons;

  void judge(const RunRecord& run);
  // Also the steps of Slurm's that its commands have asked for.
  void judge_with_steps(const Store& store, RunRecord run);
  // A record that can't be read is a doubt.
  void judge_every_run(const Store& store, const std::string& job);
};

}  // namespace jobhook::report
