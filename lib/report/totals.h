#pragma once

#include <map>
#include <string>

#include "lib/report/figures.h"
#include "lib/report/table.h"

// What `jobhook usage` sums.
namespace jobhook::report {

struct Totals {
  uint64_t runs = 0;
  std::map<std::string, uint64_t> outcomes;  // With "running".
  double seconds = 0;
  double cpu_seconds = 0;
  uint64_t highest_peak = 0;
  // Over the runs that had a memory limit and a peak, each counted for as long as it ran.
  double limited_seconds = 0;
  double asked_byte_seconds = 0;
  double peak_byte_seconds = 0;
  Labels labels;  // Those that all of the runs have.

  void add(const RunFigures& run);
  void add(const Totals& other);
};
JOBHOOK_JSON(Totals, runs, outcomes, seconds, cpu_seconds, highest_peak, limited_seconds, asked_byte_seconds,
             peak_byte_seconds, labels)

// By job, host or a label. In each form, `by` names the first column.
using Groups = std::map<std::string, Totals>;
Table usage_table(const Groups& groups, const std::string& by,
                  const std::vector<std::string>& left_out = {"user"});
Json usage_item(const std::string& name, const Totals& totals, const std::string& by);
std::string usage_csv(const Groups& groups, const std::string& by);

}  // namespace jobhook::report
