#include <fmt/format.h>

#include <filesystem>

#include "lib/report/document.h"
#include "lib/report/profile.h"
#include "tests/unit/recording.h"

// Records that a released jobhook wrote, with what it reported of them: see tests/stored/README.md.
namespace jobhook::test::stored {
namespace {

namespace fs = std::filesystem;

class StoredRecords : public WithRecords {
 protected:
  void SetUp() override {
    const fs::path source = JOBHOOK_SOURCE_DIR "/tests/stored/0.1.0";
    const sys::Dir user = sys::Dir::make(fmt::format("{}/uid_{}", records.path(), ::geteuid()));
    for (const auto& folder : fs::directory_iterator{source / "uid_0"})
      fs::copy(folder, user.make_child(folder.path().filename()).path());
    reports = Json::parse(sys::read_file(source / "reports.json").value());
  }

  Json reports;  // Newest first.
};

TEST_F(StoredRecords, GiveAllThatTheyGaveWhenWritten) {
  ASSERT_EQ(reports.size(), 4);
  for (const Json& then : reports) {
    const auto run = report::find_run(store(), then.at("job"), then.at("run").get<std::string>()).value();
    EXPECT_THAT(run.warnings, IsEmpty());
    for (const Json& change : Json::diff(then, Json::parse(report::document(run).dump())))
      EXPECT_EQ(change.at("op"), "add") << change;
  }
}

TEST_F(StoredRecords, HaveNoProcessesAndServeAsBaselines) {
  for (const Json& then : reports) {
    const auto run = report::find_run(store(), then.at("job"), then.at("run").get<std::string>()).value();
    const Json now = report::document(run);
    for (const char* field : {"processes", "stopped_processes"})
      EXPECT_TRUE(now.at("steps").at(0).at("tasks").at(0).at(field).is_null());
    for (const Json& kill : now.at("oom_kills"))
      EXPECT_TRUE(kill.at("argv").is_null() && kill.at("others").is_null());
    EXPECT_EQ(report::parse_profile(then.dump(), "it").whole.peak, run.usage.memory.peak_without_cache);
  }
}

TEST_F(StoredRecords, AreListedAmongNewOnes) {
  const Json& newest = reports.at(0);
  EXPECT_EQ(latest(newest.at("job")).id, newest.at("run").get<std::string>());
  live.as_of = sys::parse_time(newest.at("started_at").get<std::string>()).value();
  start({.job = newest.at("job"), .run = "new"}, -1h).end();
  EXPECT_EQ(latest(newest.at("job")).id, "new");

  std::vector<std::string> expected{"new"};
  for (const Json& then : reports) expected.push_back(then.at("run"));
  std::vector<std::string> listed;
  report::each_run(
      store(), {}, [](const std::string& why) { ADD_FAILURE() << why; },
      [&](const report::RunRecord& run) {
        listed.push_back(run.id);
        return true;
      });
  EXPECT_THAT(listed, testing::UnorderedElementsAreArray(expected));
}

}  // namespace
}  // namespace jobhook::test::stored
