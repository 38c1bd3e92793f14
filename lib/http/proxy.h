#pragma once

#include <functional>

#include "lib/http/message.h"
#include "lib/sys/fd.h"

namespace jobhook::http {

// Whatever one of these throws is answered as an error, and ends the connection.
struct ProxyHandlers {
  std::function<sys::Fd()> connect;
  // It goes without one that is too large, or that the client sends only once the server has asked for it.
  std::function<bool(const Request&)> wants_body;
  Prepare prepare;
};

// Copies bytes between one client and its server until either has finished. It follows the messages only to
// know where the next request begins, and stops doing so once the server takes the connection over.
void proxy(const sys::Fd& client, const ProxyHandlers& handlers);

// In the form that engines' clients show.
std::string error_response(Status status, std::string_view message, bool has_body = true);

}  // namespace jobhook::http
