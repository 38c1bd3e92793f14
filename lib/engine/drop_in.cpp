#include "lib/engine/drop_in.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::engine {
namespace {

constexpr std::string_view kSignature = "# Written by `jobhook install`";

void refuse_foreign_file(const std::string& path) {
  if (const FileText text = read_engine_file(path); text && !sys::contains(*text, kSignature)) {
    sys::refuse("jobhook did not write {}; move it away, and try again", path);
  }
}

}  // namespace

std::vector<std::string> files_around(const std::string& drop_in, std::string_view suffix) {
  const std::string directory = sys::parent_of(drop_in);
  if (!directory.ends_with(".conf.d") || !drop_in.ends_with(suffix)) {
    sys::refuse("the engine would not read {}; name a .conf file in its .conf.d directory", drop_in);
  }
  std::vector<std::string> files = drop_ins(directory, suffix);
  if (!sys::has(files, drop_in)) files.insert(std::ranges::upper_bound(files, drop_in), drop_in);
  files.insert(files.begin(), directory.substr(0, directory.rfind('.')));
  return files;
}

void put_drop_in(Plan& plan, const std::string& path, DropIn kind, const std::string& settings) {
  refuse_foreign_file(path);
  const char* caution = kind == DropIn::kOverrides
                            ? " It overrides the engine's other files: install again after changing them."
                            : "";
  plan.put(path, fmt::format("{}.{}\n{}", kSignature, caution, settings));
}

void remove_drop_in(Plan& plan, const std::string& path) {
  refuse_foreign_file(path);
  plan.put(path, std::nullopt);
}

}  // namespace jobhook::engine
