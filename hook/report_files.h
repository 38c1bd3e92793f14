#pragma once

#include <string>

#include "lib/report/run.h"

namespace jobhook::hook {

// A file for `run --report`, whose ending says which form it has.
class ReportFile {
 public:
  // Refuses an unknown ending, or a file that can't be written.
  explicit ReportFile(std::string path);
  void write(const report::RunRecord& run) const;

 private:
  std::string path_;
  std::string (*render_)(const report::RunRecord&) = nullptr;
};

}  // namespace jobhook::hook
