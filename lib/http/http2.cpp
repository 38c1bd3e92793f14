#include "lib/http/http2.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "lib/sys/text.h"

namespace jobhook::http {
namespace {

constexpr size_t kFrameHead = 9;
constexpr size_t kSafeFrame = 16384;  // Every peer takes this much.
constexpr size_t kRoomToEdit = 32768;
constexpr size_t kMostStreams = 10000;
constexpr uint32_t kUnreserved = 0x7fffffff;

void require(bool holds, const char* what) {
  if (!holds) throw StatusError{kBadRequest, std::string{"jobhook: malformed HTTP/2: "} + what};
}

}  // namespace

struct Http2::Frame {
  // Takes the first off the front, if all of it is there.
  static std::optional<Frame> take(std::string_view& bytes) {
    const size_t size = bytes.size() < kFrameHead ? 0 : big_endian(bytes.substr(0, 3));
    if (bytes.size() < kFrameHead + size) return std::nullopt;
    const Frame frame{static_cast<uint8_t>(bytes[3]), static_cast<uint8_t>(bytes[4]),
                      big_endian(bytes.substr(5, 4)) & kUnreserved, bytes.substr(kFrameHead, size)};
    bytes.remove_prefix(kFrameHead + size);
    return frame;
  }

  void add_to(std::string& out) const {
    out.append(to_big_endian(payload.size()).substr(1));
    out.append({static_cast<char>(type), static_cast<char>(flags)})
        .append(to_big_endian(stream))
        .append(payload);
  }
  [[nodiscard]] bool has(uint8_t flag) const { return (flags & flag) != 0; }

  uint8_t type = 0;
  uint8_t flags = 0;
  uint32_t stream = 0;
  std::string_view payload;
};

Http2::Direction::Direction() {
  nghttp2_hd_inflater* made = nullptr;
  if (::nghttp2_hd_inflate_new(&made) != 0) throw std::bad_alloc{};
  inflater.reset(made);
  // The other end says how large a table it allows, and refuses more itself.
  ::nghttp2_hd_inflate_change_table_size(made, kLargestHead);
}

bool Http2::Direction::add_headers(const Frame& frame) {
  if (frame.type != NGHTTP2_HEADERS && frame.type != NGHTTP2_CONTINUATION) return false;
  std::string_view piece = frame.payload;
  if (frame.type == NGHTTP2_HEADERS) {
    const size_t before =
        (frame.has(NGHTTP2_FLAG_PADDED) ? 1 : 0) + (frame.has(NGHTTP2_FLAG_PRIORITY) ? 5 : 0);
    const size_t padding = frame.has(NGHTTP2_FLAG_PADDED) ? big_endian(piece.substr(0, 1)) : 0;
    require(before + padding <= piece.size(), "too much padding");
    piece = piece.substr(before, piece.size() - before - padding);
  }
  require(block.append(piece).size() <= kLargestHead, "the headers are too long");
  if (!frame.has(NGHTTP2_FLAG_END_HEADERS)) return false;
  fields.clear();
  const std::string whole = std::exchange(block, {});
  std::string_view rest = whole;
  for (int flags = 0; (flags & NGHTTP2_HD_INFLATE_FINAL) == 0;) {
    nghttp2_nv field{};
    const ssize_t used = ::nghttp2_hd_inflate_hd2(
        inflater.get(), &field, &flags, reinterpret_cast<const uint8_t*>(rest.data()), rest.size(), 1);
    require(used >= 0, "the headers can't be unpacked");
    rest.remove_prefix(static_cast<size_t>(used));
    if ((flags & NGHTTP2_HD_INFLATE_EMIT) != 0 && field.namelen > 0 && *field.name == ':')
      fields[{field.name, field.name + field.namelen}] = {field.value, field.value + field.valuelen};
  }
  ::nghttp2_hd_inflate_end_headers(inflater.get());
  return true;
}

std::string Http2::from_client(std::string_view bytes) {
  std::string out;
  std::string_view rest = requests_.pending.append(bytes);
  if (!requests_.has_begun) {
    require(kHttp2Preface.starts_with(rest.substr(0, kHttp2Preface.size())), "it has no preface");
    if (rest.size() < kHttp2Preface.size()) return out;
    requests_.has_begun = true;
    out = kHttp2Preface;
    rest.remove_prefix(out.size());
  }
  while (const auto frame = Frame::take(rest)) pass_request(*frame, out);
  requests_.pending = std::string{rest};
  return out;
}

void Http2::pass_request(const Frame& frame, std::string& out) {
  // Later headers on a stream are its trailers.
  if (requests_.add_headers(frame) && frame.stream > last_stream_) {
    last_stream_ = frame.stream;
    Request request{requests_.fields[":method"], requests_.fields[":path"], "", true};
    if (Handling handling = prepare_(request); handling.observer || handling.edit)
      streams_[frame.stream] = {std::move(handling)};
    require(streams_.size() <= kMostStreams, "too many streams");
  }
  const auto found = frame.type == NGHTTP2_DATA ? streams_.find(frame.stream) : streams_.end();
  if (found == streams_.end() || !found->second.handling.edit) return frame.add_to(out);
  const auto edit = std::exchange(found->second.handling.edit, {});
  if (!found->second.handling.observer) streams_.erase(found);
  std::string body{frame.has(NGHTTP2_FLAG_PADDED) ? "" : frame.payload};
  edit(body, room_);
  if (body.size() <= frame.payload.size()) return frame.add_to(out);
  room_ -= body.size() - frame.payload.size();
  for (std::string_view rest = body; !rest.empty(); rest.remove_prefix(std::min(rest.size(), kSafeFrame))) {
    Frame{NGHTTP2_DATA, rest.size() > kSafeFrame ? uint8_t{} : frame.flags, frame.stream,
          rest.substr(0, kSafeFrame)}
        .add_to(out);
  }
}

std::string Http2::from_server(std::string_view bytes) {
  // A server that has no HTTP/2 answers in HTTP/1, and hangs up.
  if (!bytes.empty() && !std::exchange(responses_.has_begun, true)) is_refused_ = bytes.front() == 'H';
  if (is_refused_) return std::string{bytes};
  std::string out;
  std::string_view rest = responses_.pending.append(bytes);
  while (const auto frame = Frame::take(rest)) pass_response(*frame, out);
  responses_.pending = std::string{rest};
  return out;
}

void Http2::pass_response(Frame frame, std::string& out) {
  std::string lessened;
  if (frame.type == NGHTTP2_WINDOW_UPDATE && frame.stream == 0 && frame.payload.size() == 4 &&
      big_endian(frame.payload) >= 4 * kRoomToEdit && !std::exchange(has_kept_room_, true)) {
    room_ = kRoomToEdit;
    frame.payload = lessened = to_big_endian(big_endian(frame.payload) - room_);
  }
  const bool has_headers = responses_.add_headers(frame);
  if (const auto found = streams_.find(frame.stream); found != streams_.end()) {
    int& status = found->second.status;
    if (has_headers) status = sys::to_number<int>(responses_.fields[":status"]).value_or(status);
    const bool can_end = frame.type == NGHTTP2_DATA || frame.type == NGHTTP2_HEADERS;
    if (frame.type == NGHTTP2_RST_STREAM || (can_end && frame.has(NGHTTP2_FLAG_END_STREAM)))
      end_stream(frame.stream);
  }
  frame.add_to(out);
}

void Http2::end_stream(uint32_t id) {
  const Stream stream = std::move(streams_.extract(id).mapped());
  if (stream.handling.observer) stream.handling.observer({stream.status});
}

void Http2::close() {
  while (!streams_.empty()) end_stream(streams_.begin()->first);
}

}  // namespace jobhook::http
