#include "lib/http/http2.h"
#include "lib/job/engines/buildkit.h"
#include "lib/sys/mounts.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

using namespace std::string_literals;

std::string grpc_call(const std::string& message) {
  return '\0' + http::to_big_endian(message.size()) + message;
}

TEST(BuildKit, OnlyACallThatNamesAFrontendCanBeMarked) {
  const std::string frontend =
      "\x32\x0d"
      "dockerfile.v0";
  for (const auto& [message, mark, room, expected] :
       std::vector<std::tuple<std::string, std::optional<std::string>, size_t, Marking>>{
           {frontend, "m", 100, Marking::kMarked},
           {frontend, std::nullopt, 100, Marking::kUnmarked},
           {frontend, "m", 10, Marking::kUnmarked},
           {frontend + "\x3a\x12" + "FTP_PROXYall_proxy", "m", 100, Marking::kUnmarked},
           {"\x12\x01x" + frontend, "m", 100, Marking::kUnmarked},
           {"\x0a\x03ref", "m", 100, Marking::kNoWork}}) {
    std::string call = grpc_call(message);
    EXPECT_EQ(mark_solve(call, SolveCall::kControl, mark, room), expected) << message;
    const std::string option =
        "\x3a\x20\x0a\x13"
        "build-arg:fTp_PrOxY\x12\x09jobhook-m";
    EXPECT_EQ(call, grpc_call(expected == Marking::kMarked ? option + message : message));
  }
}

TEST(BuildKit, AMarkLeavesTheUsersArgumentsAsTheyAre) {
  std::string target = http::with_parameter("/build?version=2", "buildargs", R"({"ftp_proxy":"own"})");
  EXPECT_EQ(mark_build_target(target, "m"), Marking::kMarked);
  EXPECT_EQ(Json::parse(http::parameter_of(target, "buildargs").value_or("")),
            (Json{{"ftp_proxy", "own"}, {"aLl_PrOxY", "jobhook-m"}}));

  const std::string mark(64, 'a');
  const Json environment = Json::array({"ftp_proxy=jobhook-own", "ALL_PROXY=jobhook-" + mark});
  oci::Spec spec{sys::to_text({{"ociVersion", "1.0.0"}, {"process", {{"env", environment}}}}), "spec"};
  EXPECT_EQ(take_build_mark(spec), mark);
  EXPECT_EQ(take_build_mark(spec), std::nullopt);
  EXPECT_THAT(spec.text(), test::HasSubstr("ftp_proxy=jobhook-own"));
}

std::string http2_frame(char type, char flags, uint32_t stream, const std::string& payload) {
  return http::to_big_endian(payload.size()).substr(1) + type + flags + http::to_big_endian(stream) + payload;
}

// POST /ab, with its headers in two frames.
std::string http2_request() {
  return std::string{http::kHttp2Preface} + http2_frame(NGHTTP2_HEADERS, 0, 1, "\x83\x04") +
         http2_frame(NGHTTP2_CONTINUATION, NGHTTP2_FLAG_END_HEADERS, 1, "\x03/ab");
}

TEST(Http2, ARequestIsSeenAndPassedOnHoweverTheStreamIsCut) {
  const std::string sent = http2_request() + http2_frame(NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, "body");
  const std::string answer = http2_frame(NGHTTP2_HEADERS, 5, 1, "\x89");  // 204
  for (size_t size = 1; size <= sent.size(); ++size) {
    std::string seen;
    const http::Prepare prepare = [&](http::Request& request) -> http::Handling {
      seen += request.method + request.target;
      return {[&](const http::Response& response) { seen += std::to_string(response.status); }};
    };
    http::Http2 connection{prepare};
    std::string passed;
    for (size_t at = 0; at < sent.size(); at += size) passed += connection.from_client(sent.substr(at, size));
    EXPECT_EQ(passed, sent);
    EXPECT_EQ(connection.from_server(answer), answer);
    EXPECT_EQ(seen, "POST/ab204");
  }
}

TEST(Http2, AnEditUsesOnlyWindowThatTheClientWasNotToldOf) {
  const http::Prepare prepare = [](http::Request&) -> http::Handling {
    return {.edit = [](std::string& piece, size_t room) { piece += std::to_string(room); }};
  };
  const auto window = [](size_t size) {
    return http2_frame(NGHTTP2_WINDOW_UPDATE, 0, 0, http::to_big_endian(size));
  };
  http::Http2 connection{prepare};
  EXPECT_EQ(connection.from_server(window(1'000'000)), window(1'000'000 - 32768));
  EXPECT_EQ(connection.from_client(http2_request() + http2_frame(NGHTTP2_DATA, 1, 1, "room ")),
            http2_request() + http2_frame(NGHTTP2_DATA, 1, 1, "room 32768"));
}

TEST(Http2, DamagedFramesArePassedOnOrRefused) {
  test::Inputs inputs;
  const http::Prepare prepare = [](http::Request&) { return http::Handling{}; };
  int refused = 0;
  for (int i = 0; i < 2000; ++i) {
    const std::string sent = inputs.damaged(http2_request());
    try {
      EXPECT_LE(http::Http2{prepare}.from_client(sent).size(), sent.size());
    } catch (const http::StatusError&) {
      ++refused;
    }
    std::string call = inputs.damaged(grpc_call("\x32\x01x"s));
    const size_t before = call.size();
    const Marking marking = mark_solve(call, SolveCall::kControl, "m", 100);
    EXPECT_EQ(marking == Marking::kMarked, call.size() > before);
  }
  EXPECT_GT(refused, 0);
}

TEST(Mounts, APathLeadsIntoTheLastMountThatHoldsIt) {
  const std::string text =
      "1 0 8:1 / / rw shared:1 - ext4 /dev/a rw\n2 1 0:2 / /run/a\\040b rw - tmpfs none rw\n"
      "3 2 0:3 /x /run/a\\040b rw shared:5 master:4 - tmpfs none rw\n";
  const std::vector<sys::Mount> mounts = sys::parse_mounts(text);
  EXPECT_EQ(sys::mount_of(mounts, "/run/a b/socket").root, "/x");
  EXPECT_EQ(sys::mount_of(mounts, "/run/a bc").point, "/");
  EXPECT_FALSE(mounts.at(1).is_shared);
  EXPECT_TRUE(mounts.at(2).is_shared);
  test::Inputs inputs;
  for (int i = 0; i < 2000; ++i) EXPECT_LE(sys::parse_mounts(inputs.damaged(text)).size(), 6U);
}

}  // namespace
}  // namespace jobhook::job
