#include "hook/command.h"
#include "hook/runtime.h"
#include "lib/sys/child.h"
#include "lib/sys/file.h"

int main(int argc, char** argv) {
  using namespace jobhook;
  return hook::report_failure([&] {
    sys::occupy_standard_streams();
    if (argc > 0 && sys::base_name(argv[0]) == "jobhook-runtime") return hook::wrap_runtime(argc, argv);
    return hook::run_command_line(argc, argv);
  });
}
