#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"

// What the tests of parsers share.
namespace jobhook::test {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// The same inputs on every run, so that a failure can be repeated.
class Inputs {
 public:
  uint64_t below(uint64_t bound) { return engine_() % bound; }

  std::string bytes(size_t most) {
    std::string text(below(most + 1), '\0');
    for (char& c : text) c = static_cast<char>(below(256));
    return text;
  }

  std::string one_of(const std::vector<std::string>& choices) { return choices[below(choices.size())]; }

  // Up to `most` of the pieces, in any order.
  std::string mix(const std::vector<std::string>& pieces, size_t most) {
    std::string text;
    for (size_t count = below(most + 1); count > 0; --count) text += one_of(pieces);
    return text;
  }

  // `text` with a few bytes cut, repeated or put in.
  std::string damaged(std::string text) {
    for (size_t count = 1 + below(3); count > 0; --count) {
      const size_t at = below(text.size() + 1);
      const std::string patch = below(2) == 0 ? bytes(2) : text.substr(below(text.size() + 1), 3);
      text.replace(at, below(4), patch);
    }
    return text;
  }

 private:
  std::mt19937_64 engine_{42};  // NOLINT(cert-msc*): repeatable on purpose.
};

// The message with which `work` refuses its input, or "" if it accepts it. Any other failure escapes.
template <typename Work>
std::string refusal(Work work) {
  try {
    static_cast<void>(work());
  } catch (const sys::Refusal& error) {
    return error.what();
  }
  return "";
}

// A directory that goes with the test.
class Scratch {
 public:
  Scratch() { std::filesystem::create_directory(path_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string path(const std::string& name) const { return path_ + "/" + name; }
  [[nodiscard]] std::string read(const std::string& name) const {
    return sys::read_file(path(name)).value_or("(no file)");
  }
  void write(const std::string& name, std::string_view text) const {
    std::filesystem::create_directories(sys::parent_of(path(name)));
    sys::replace_file(path(name), text);
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / ("unit-test-" + sys::random_id(12));
};

inline std::string source_file(const std::string& name) {
  return sys::read_file(JOBHOOK_SOURCE_DIR "/" + name).value();
}

}  // namespace jobhook::test
