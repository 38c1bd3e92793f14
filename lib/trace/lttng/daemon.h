// Questions for lttng-sessiond that concern no one session.
#pragma once

#include <lttng/lttng.h>

#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jobhook::trace::lttng {

using Handle = std::unique_ptr<lttng_handle, decltype(&lttng_destroy_handle)>;

// For the kernel's side of a session or, with no name, of the daemon.
Handle kernel_handle(const char* session);

// Passes on a result of liblttng-ctl, unless it is an error.
int checked(int result, std::string_view operation);

// Calls `visit` with each item of the array that `list` allocates.
template <typename Item, typename List, typename Visit>
void for_each_listed(std::string_view operation, List list, Visit visit) {
  Item* items = nullptr;
  const int count = checked(list(&items), operation);
  const std::unique_ptr<Item, decltype(&std::free)> owner{items, std::free};
  for (Item& item : std::span{items, static_cast<size_t>(count)}) visit(item);
}

std::vector<std::string> session_names();
std::vector<std::string> tracepoint_names();
std::vector<std::string> system_call_names();

}  // namespace jobhook::trace::lttng
