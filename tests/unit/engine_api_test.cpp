#include <sys/socket.h>

#include <array>
#include <thread>

#include "lib/http/client.h"
#include "lib/http/proxy.h"
#include "lib/job/engines/api.h"
#include "lib/sys/socket.h"
#include "tests/unit/property.h"

namespace jobhook::job {
namespace {

TEST(EngineApi, OnlyRequestsThatCanStartWorkAreLookedAt) {
  using enum ApiCall::Kind;
  for (const auto& [target, kind] : std::vector<std::pair<std::string, ApiCall::Kind>>{
           {"/containers/create?name=start", kCreate},
           {"/v1.45/containers/%63reate", kCreate},
           {"http://docker/v1.45/containers/create", kCreate},
           {"/v4.3.1/libpod/pods/create", kCreate},
           {"/v1.45/containers/create/start", kStart},
           {"/v5.0.0-dev/libpod/pods/p/restart?t=1", kRestart},
           {"/v1.45/containers/c/attach?stream=1", kAttach},
           {"/v1.45/containers/c/exec", kExec},
           {"/v1.45/build?version=1&x=" + std::string(70000, 'x'), kBuild},
           {"/v1.45/build?version=2", kBuildKit},
           {"/session", kSession},
           {"/v5.8.0/libpod/local/build", kBuild},
           {"/v1.45/networks/create", kNetwork},
           {"/moby.buildkit.v1.Control/Solve", kSolve},
           {"/v1.45/exec/e/start", kOther},
           {"/v1.45/volumes/create", kOther}})
    EXPECT_EQ(classify_call({"POST", target}).kind, kind) << target.substr(0, 50);
  EXPECT_EQ(classify_call({"GET", "/containers/create"}).kind, kOther);
  EXPECT_EQ(classify_call({"POST", "/v1.45/containers/a/b%20c/start"}).name, "a/b c");
}

TEST(EngineApi, AParameterTakesThePlaceOfAnyThatWasGiven) {
  const std::string target =
      http::with_parameter("/build?cgroupparent=&t=a%2Bb", "cgroupparent", "/a\\x2d&b");
  EXPECT_EQ(target, "/build?t=a%2Bb&cgroupparent=/a%5Cx2d%26b");
  EXPECT_EQ(http::parameter_of(target, "cgroupparent"), "/a\\x2d&b");
}

TEST(EngineApi, ABuildsParentIsInItsEnginesForm) {
  const Tree slices{.manager = cgroup::Manager::kSystemd};
  EXPECT_EQ(build_parent({false, "systemd"}, slices, "/a.slice/a-b.slice", "x"), "a-b.slice");
  EXPECT_EQ(build_parent({false, "systemd"}, {}, "/a/b", "x"), std::nullopt);
  EXPECT_EQ(build_parent({false, "cgroupfs"}, {}, "/a/b", "x"), "/a/b/x");
  EXPECT_EQ(build_parent({false, "none"}, {}, "/a/b", "x"), std::nullopt);
}

TEST(EngineApi, NoTargetOrAnswerIsTooStrange) {
  test::Inputs inputs;
  const std::string answer = R"({"Id":"../x","Name":"/db","Config":{"Labels":{"a":"b"}},"Pods":[{"ID":7}]})";
  for (int i = 0; i < 2000; ++i) {
    const ApiCall call =
        classify_call({"POST", inputs.mix({"/", "v1", "libpod", "containers", "start", "%", "2f", "?"}, 9)});
    EXPECT_EQ(http::path_of(container_target(call.name, false)), "/containers/" + call.name);
    EXPECT_EQ(parse_container_info(inputs.damaged(answer)).id, "");
    EXPECT_THAT(played_pods(inputs.damaged(answer)), testing::IsEmpty());
  }
}

std::pair<sys::Fd, sys::Fd> socket_pair() {
  std::array<int, 2> ends{};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  return {sys::Fd{ends[0]}, sys::Fd{ends[1]}};
}

struct Exchanged {
  std::string at_server;
  std::string at_client;
  std::vector<std::string> prepared;
  std::vector<std::string> observed;
};

// Each side writes its part of every turn in small pieces, once it has had the other's.
Exchanged through_proxy(const std::vector<std::pair<std::string, std::string>>& turns, size_t piece) {
  auto front = socket_pair();
  auto back = socket_pair();
  Exchanged seen;
  const auto prepare = [&](http::Request& request) -> http::Handling {
    seen.prepared.push_back(request.target + request.body);
    if (request.target != "/seen") return {};
    return {[&](const http::Response& response) { seen.observed.push_back(response.body); }};
  };
  std::thread proxy{[&] {
    http::proxy(front.second,
                {[&] { return std::move(back.first); },
                 [](const http::Request& request) { return request.target == "/seen"; }, prepare});
  }};
  const auto pass = [&](const std::string& text, const sys::Fd& from, const sys::Fd& to,
                        std::string& received) {
    for (size_t at = 0; at < text.size(); at += piece) sys::send_all(from, text.substr(at, piece), {});
    const timeval patience{.tv_sec = 20};
    ::setsockopt(to.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    std::string got(text.size(), '\0');
    if (!got.empty()) ::recv(to.get(), got.data(), got.size(), MSG_WAITALL);
    received += got;
  };
  for (const auto& [request, response] : turns) {
    pass(request, front.first, back.second, seen.at_server);
    pass(response, back.second, front.first, seen.at_client);
  }
  front.first = {};
  back.second = {};
  proxy.join();
  return seen;
}

TEST(Proxy, WhatAClientSentBeforeItLeftStillArrives) {
  auto front = socket_pair();
  auto back = socket_pair();
  std::thread proxy{[&] {
    http::proxy(front.second, {[&] { return std::move(back.first); }, [](const auto&) { return false; },
                               [](const auto&) { return http::Handling{}; }});
  }};
  const std::string sent = "POST /attach HTTP/1.1\r\n\r\n" + std::string(2 << 20, 'x');
  sys::send_all(back.second, "HTTP/1.1 101 UPGRADED\r\n\r\n", {});
  std::thread client{[&] {
    sys::send_all(front.first, sent, {});
    front.first = {};
  }};
  size_t received = 0;
  std::array<char, 4096> piece{};
  for (ssize_t count = 0; (count = ::read(back.second.get(), piece.data(), piece.size())) > 0;) {
    received += static_cast<size_t>(count);
    std::this_thread::sleep_for(50us);
  }
  back.second = {};
  client.join();
  proxy.join();
  EXPECT_EQ(received, sent.size());
}

TEST(Proxy, EveryByteArrivesHoweverTheStreamIsCut) {
  const std::string chunked = "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1;x=y\r\nc\r\n0\r\n\r\n";
  const std::vector<std::pair<std::string, std::string>> turns{
      {"HEAD /ping HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"},
      {"POST /seen HTTP/1.1\r\n" + chunked,
       "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Created\r\n" + chunked},
      {"PUT /early HTTP/1.1\r\nContent-Length: 3\r\n\r\na", "HTTP/1.1 204 No Content\r\n\r\n"},
      {"bc", ""},
      {"POST /no HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n",
       "HTTP/1.1 404 X\r\nContent-Length: 1\r\n\r\n!"},
      {"GET /caf\xc3\xa9 HTTP/1.1\nHost: \xff\nA: b\n c\n\n", "HTTP/1.1 204 No Content\r\n\r\n"},
      {"POST /seen HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n",
       "HTTP/1.1 100 Continue\r\n\r\n"},
      {"{}", "HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\nid"},
      {"POST /yes HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n\x01raw"},
      {"POST /seen HTTP/1.1\r\n\r\n", "\x02more"}};
  std::string requests;
  std::string responses;
  for (const auto& [request, response] : turns) {
    requests += request;
    responses += response;
  }
  for (const size_t piece : {1U, 2U, 7U, 1000U}) {
    const Exchanged seen = through_proxy(turns, piece);
    EXPECT_EQ(seen.at_server, requests);
    EXPECT_EQ(seen.at_client, responses);
    EXPECT_THAT(seen.prepared,
                testing::ElementsAre("/ping", "/seenabc", "/early", "/no", "/caf\xc3\xa9", "/seen", "/yes"));
    EXPECT_THAT(seen.observed, testing::ElementsAre("abc", "id"));
  }
}

}  // namespace
}  // namespace jobhook::job
