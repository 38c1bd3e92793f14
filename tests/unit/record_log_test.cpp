#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <set>

#include "lib/record/log.h"
#include "lib/record/syslog.h"
#include "lib/record/writer.h"
#include "lib/sys/text.h"
#include "tests/unit/property.h"

namespace jobhook::test::logging {
namespace {

using namespace record;

TEST(Log, LosesAndMixesNoLineWhileManyWritersRotateIt) {
  constexpr int kWriters = 6;
  constexpr int kLines = 250;
  const std::string filler(8000, 'x');  // In all, one and a half files.
  const Scratch directory;
  std::vector<pid_t> writers;
  for (int writer = 0; writer < kWriters; ++writer) {
    writers.push_back(::fork());
    ASSERT_NE(writers.back(), -1);
    if (writers.back() != 0) continue;
    open_log(directory.path(), "test");
    for (int line = 0; line < kLines; ++line) inform("{}/{} {}", writer, line, filler);
    ::_exit(0);
  }
  for (const pid_t writer : writers) ::waitpid(writer, nullptr, 0);

  ASSERT_TRUE(sys::exists(directory.path(kOlderLogFile)));
  const std::string text = directory.read(kOlderLogFile) + directory.read(kLogFile);
  std::set<std::string_view> seen;
  for (const std::string_view line : sys::split(text, "\n")) {
    const auto words = sys::split(line, " ");
    ASSERT_EQ(words.size(), 5);
    ASSERT_TRUE(words[4] == filler);
    seen.insert(words[3]);
  }
  EXPECT_EQ(seen.size(), kWriters * kLines);
}

class Syslog : public testing::Test {
 protected:
  void SetUp() override {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    ASSERT_EQ(::bind(daemon.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }

  std::vector<std::string> received() {
    std::vector<std::string> messages;
    std::string buffer(1 << 16, '\0');
    for (ssize_t size = 0; (size = ::recv(daemon.get(), buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0;) {
      messages.push_back(buffer.substr(0, size));
    }
    return messages;
  }

  Scratch directory;
  std::string path = directory.path("log");
  sys::Fd daemon{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
};

TEST_F(Syslog, GetsFindingsAsWarningsAndNoSamples) {
  const TaskEnd end{.leftover_count = 1000, .leftovers = std::vector<NamedProcess>(1000, {1, "sleep"})};
  send_to_syslog(
      "a\nb", "r1",
      {to_line(TaskStart{}), to_line(Samples{}), to_line(History{}), to_line(OomKill{}), to_line(end)}, path);
  using testing::StartsWith;
  EXPECT_THAT(received(), ElementsAre(AllOf(StartsWith("<14>jobhook["), HasSubstr(R"("job":"a\nb")")),
                                      AllOf(StartsWith("<12>"), HasSubstr("oom_kill"), HasSubstr("r1")),
                                      AllOf(StartsWith("<12>"), testing::SizeIs(testing::Lt(8192)))));
}

TEST_F(Syslog, ADaemonThatStopsReadingHoldsNothingUp) {
  constexpr size_t kMoreThanItsQueue = 5000;
  send_to_syslog("j", "r", std::vector<Json>(kMoreThanItsQueue, to_line(Stop{})), path);
  EXPECT_THAT(received().size(), AllOf(testing::Gt(0), testing::Lt(kMoreThanItsQueue)));
}

}  // namespace
}  // namespace jobhook::test::logging
