#pragma once

#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "lib/http/message.h"

namespace jobhook::http {

// Follows an HTTP/2 connection, from its preface on, and passes its frames through. The two ends still do
// their own flow control and compression, so a request's headers can't be changed.
class Http2 {
 public:
  explicit Http2(const Prepare& prepare) : prepare_{prepare} {}

  // Each takes any bytes, and returns those to send on. Throws for frames that can't be understood.
  std::string from_client(std::string_view bytes);
  std::string from_server(std::string_view bytes);
  // The observers of the streams that are still open get the status 0.
  void close();

 private:
  struct Frame;

  // The frames that go one way.
  struct Direction {
    Direction();
    // Returns whether the frame completes a block of headers. Then `fields` has those that begin with a
    // colon.
    bool add_headers(const Frame& frame);

    std::unique_ptr<nghttp2_hd_inflater, void (*)(nghttp2_hd_inflater*)> inflater{nullptr,
                                                                                  ::nghttp2_hd_inflate_del};
    std::string pending;
    std::string block;
    std::map<std::string, std::string> fields;
    bool has_begun = false;
  };
  struct Stream {
    Handling handling;
    int status = 0;
  };

  void pass_request(const Frame& frame, std::string& out);
  void pass_response(Frame frame, std::string& out);
  void end_stream(uint32_t id);

  const Prepare& prepare_;
  Direction requests_;
  Direction responses_;
  std::map<uint32_t, Stream> streams_;
  uint32_t last_stream_ = 0;
  bool has_kept_room_ = false;
  size_t room_ = 0;  // The part of the server's window that the client has not been told of.
  bool is_refused_ = false;
};

}  // namespace jobhook::http
