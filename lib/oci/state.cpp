#include "lib/oci/state.h"

#include <limits>

#include "lib/sys/error.h"
#include "lib/sys/file.h"

namespace jobhook::oci {
namespace {

constexpr std::string_view kStateSubject = "the container state on standard input";
constexpr size_t kLongestField = 4096;

std::string required_field(const Json& document, const char* key) {
  const auto found = document.find(key);
  std::string value = found != document.end() && found->is_string() ? found->get<std::string>() : "";
  if (value.empty() || value.size() > kLongestField || value.find('\0') != std::string::npos) {
    sys::refuse("{} has no valid \"{}\"; jobhook must be run by an OCI runtime as a hook", kStateSubject,
                key);
  }
  return value;
}

}  // namespace

pid_t State::init_pid() const {
  constexpr std::string_view kRemedy = "run this hook at the prestart or createRuntime stage";
  if (!pid) sys::refuse("the container state has no pid; {}", kRemedy);
  if (*pid <= 1 || *pid > std::numeric_limits<pid_t>::max()) {
    sys::refuse("the container state has pid {}, which can't be a container's; {}", *pid, kRemedy);
  }
  return static_cast<pid_t>(*pid);
}

State parse_state(std::string_view text) {
  const Json document = parse_document(text, kStateSubject);
  State state{.id = required_field(document, "id"),
              .bundle = required_field(document, "bundle"),
              .annotations = annotations_of(document, kStateSubject)};
  if (const auto pid = document.find("pid"); pid != document.end() && pid->is_number_integer()) {
    state.pid = pid->get<int64_t>();
  }
  return state;
}

State read_state(int fd) { return parse_state(sys::read_all(fd, kStateSubject, kLargestDocument)); }

}  // namespace jobhook::oci
