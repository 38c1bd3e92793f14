#include "lib/process/conmon.h"

#include <unistd.h>

#include "lib/process/tree.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::process {

std::optional<std::string> conmon_exit_file(const std::string& id) {
  const auto conmon = ancestor_named(::getppid(), "conmon");
  if (!conmon) return std::nullopt;
  const auto arguments = read_arguments(conmon->pid);
  const auto option = std::ranges::find(arguments, "--exit-dir");
  if (!sys::has(arguments, id) || std::distance(option, arguments.end()) < 2) return std::nullopt;
  return *std::next(option) + "/" + id;
}

std::optional<int> await_exit_file(const std::string& path, sys::Instant deadline) {
  std::optional<int> code;
  sys::wait_until(deadline, [&] {
    code = sys::to_number<int>(sys::read_kernel_file(path).value_or(""));
    return code.has_value();
  });
  return code;
}

}  // namespace jobhook::process
