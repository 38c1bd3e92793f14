#include "hook/command.h"
#include "lib/sys/child.h"

int main(int argc, char** argv) {
  using namespace jobhook;
  return hook::report_failure([&] {
    sys::occupy_standard_streams();
    return hook::run_command_line(argc, argv);
  });
}
