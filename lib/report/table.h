#pragma once

#include <string>
#include <vector>

namespace jobhook::report {

struct Column {
  enum class Kind { kName, kWord, kFigure };  // Names may be cut to fit; figures align right.
  std::string heading;
  Kind kind = Kind::kFigure;
};

// Cells hold users' text as it is.
struct Table {
  std::string title;
  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;
};

}  // namespace jobhook::report
