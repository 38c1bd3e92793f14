#pragma once

#include <string>
#include <vector>

#include "lib/report/findings.h"
#include "lib/report/profile.h"

namespace jobhook::report {

// A step or a command in two runs. Its figures are empty for a run that lacks it.
struct Difference {
  std::string name;
  Cost before;
  Cost after;
  // Samples are unlikely to have missed much of the earlier peak.
  bool is_sure = false;
};

struct Comparison {
  Profile before;
  Profile after;
  std::vector<Difference> steps;
  std::vector<Difference> commands;  // Those that grew the most come first.
};

Comparison compare(Profile before, Profile after);

struct Growth {
  bool is_too_much = false;
  Sentences reasons;  // There are some too if growth past the allowance is put down to chance.
};
// Both runs must have a peak.
Growth judge_growth(const Comparison& comparison, double most_percent);

// As schemas/compare.schema.json describes it.
Json comparison_json(const Comparison& comparison);
std::string comparison_text(const Comparison& comparison, size_t width);
std::string comparison_markdown(const Comparison& comparison);

}  // namespace jobhook::report
