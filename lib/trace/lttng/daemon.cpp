#include "lib/trace/lttng/daemon.h"

#include "lib/sys/error.h"

namespace jobhook::trace::lttng {
namespace {

template <typename Item, typename List>
std::vector<std::string> listed_names(std::string_view operation, List list) {
  std::vector<std::string> names;
  for_each_listed<Item>(operation, list, [&](const Item& item) { names.emplace_back(item.name); });
  return names;
}

}  // namespace

Handle kernel_handle(const char* session) {
  lttng_domain domain{.type = LTTNG_DOMAIN_KERNEL, .buf_type = LTTNG_BUFFER_GLOBAL};
  Handle handle{lttng_create_handle(session, &domain), lttng_destroy_handle};
  if (!handle) sys::fail("cannot make a handle for LTTng");
  return handle;
}

int checked(int result, std::string_view operation) {
  switch (-result) {
    case LTTNG_ERR_NO_SESSIOND:
      sys::refuse(
          "root's lttng-sessiond is not running; install lttng-tools and run `systemctl start "
          "lttng-sessiond`, or set trace_backend to \"builtin\"");
    case LTTNG_ERR_KERN_NA:
    case LTTNG_ERR_KERN_VERSION:
      sys::refuse(
          "lttng-sessiond has no kernel tracer that it can use; install lttng-modules for this kernel, "
          "or set trace_backend to \"builtin\"");
    case LTTNG_ERR_NEED_ROOT_SESSIOND:
      sys::refuse("this lttng-sessiond can't trace the kernel; trace as the host's root");
    default:
      if (result < 0) sys::fail("LTTng cannot {}: {}", operation, lttng_strerror(result));
      return result;
  }
}

std::vector<std::string> session_names() {
  return listed_names<lttng_session>("list its sessions", lttng_list_sessions);
}

std::vector<std::string> tracepoint_names() {
  const Handle handle = kernel_handle(nullptr);
  return listed_names<lttng_event>(
      "list tracepoints", [&](lttng_event** events) { return lttng_list_tracepoints(handle.get(), events); });
}

std::vector<std::string> system_call_names() {
  return listed_names<lttng_event>("list system calls", lttng_list_syscalls);
}

}  // namespace jobhook::trace::lttng
