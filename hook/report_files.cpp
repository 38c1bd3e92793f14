#include "hook/report_files.h"

#include <fcntl.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <utility>

#include "lib/report/ci_forms.h"
#include "lib/report/csv.h"
#include "lib/report/document.h"
#include "lib/report/html.h"
#include "lib/report/markdown.h"
#include "lib/report/terminal.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::hook {

ReportFile::ReportFile(std::string path) : path_{std::move(path)} {
  using report::RunRecord;
  const std::map<std::string, decltype(render_)> forms{
      {".json", [](const RunRecord& run) { return sys::to_text(report::document(run), 2) + "\n"; }},
      {".md", [](const RunRecord& run) { return report::report_markdown(run, false); }},
      {".html", [](const RunRecord& run) { return report::report_html(run); }},
      {".xml", [](const RunRecord& run) { return report::report_junit(run); }},
      {".csv", [](const RunRecord& run) { return report::report_csv(run); }},
      {".txt", [](const RunRecord& run) { return report::report_text(run, false); }}};
  const auto form = forms.find(sys::lower(std::filesystem::path{path_}.extension().string()));
  if (form == forms.end())
    sys::refuse("--report: the ending of {} is not known; use .json, .md, .html, .xml, .csv or .txt",
                sys::quote(path_));
  render_ = form->second;
  path_ = std::filesystem::absolute(path_);
  // The command may be about to make its folder.
  std::filesystem::path nearest = path_;
  while (!sys::exists(nearest) && errno == ENOENT) nearest = nearest.parent_path();
  errno = EISDIR;
  if (std::error_code failure; (nearest == path_ && std::filesystem::is_directory(path_, failure)) ||
                               ::faccessat(AT_FDCWD, nearest.c_str(), W_OK, AT_EACCESS) != 0)
    sys::refuse("--report: cannot write {}: {}; name another file", sys::quote(path_), std::strerror(errno));
}

void ReportFile::write(const report::RunRecord& run) const {
  std::filesystem::create_directories(sys::parent_of(path_) + "/");
  const sys::Fd file{::open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
  if (!file) sys::fail_errno("write {}", sys::quote(path_));
  sys::write_all(file.get(), render_(run), path_);
}

}  // namespace jobhook::hook
