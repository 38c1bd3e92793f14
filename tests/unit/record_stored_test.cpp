#include <fmt/format.h>

#include <filesystem>

#include "lib/config/settings.h"
#include "lib/report/document.h"
#include "lib/report/profile.h"
#include "tests/unit/recording.h"

// Records that a released jobhook wrote, with what it reported of them: see tests/stored/README.md.
namespace jobhook::test::stored {
namespace {

namespace fs = std::filesystem;

class StoredRecords : public WithRecords, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    const sys::Dir user = sys::Dir::make(fmt::format("{}/uid_{}", records.path(), ::geteuid()));
    for (const auto& folder : fs::directory_iterator{source / "uid_0"})
      fs::copy(folder, user.make_child(folder.path().filename()).path());
    reports = Json::parse(sys::read_file(source / "reports.json").value());
  }

  const fs::path source = fs::path{JOBHOOK_SOURCE_DIR} / "tests/stored" / GetParam();
  Json reports;  // Newest first.
};

// Release 0.2.0 could give a peak below what a victim is known to have held. Its sample has one task.
Json corrected(Json report) {
  if (report.at("oom_kills").empty() || !report.at("oom_kills").at(0).contains("memory")) return report;
  const Json held = std::min(report["oom_kills"][0]["memory"], report["oom_kills"][0]["limit"]);
  for (const std::string level : {"", "/hosts/0", "/steps/0", "/steps/0/tasks/0"}) {
    for (const char* peak : {"/memory/peak", "/memory/peak_without_cache"}) {
      Json& figure = report.at(Json::json_pointer{level + peak});
      figure = std::max(figure, held);
    }
  }
  return report;
}

INSTANTIATE_TEST_SUITE_P(OfRelease, StoredRecords, testing::Values("0.1.0", "0.2.0"));

TEST_P(StoredRecords, HaveSettingsThatOpenWhole) {
  const std::string text = sys::read_file(source / "config.json").value();
  const Json now = config::settings_document(config::parse_settings(text, "config.json"));
  const Json standard = config::settings_document({});
  const Json then = Json::parse(text);
  for (const auto& [key, value] : then.items()) EXPECT_NE(now.at(key), standard.value(key, Json{})) << key;
}

TEST_P(StoredRecords, GiveAllThatTheyGaveWhenWritten) {
  ASSERT_EQ(reports.size(), 4);
  for (const Json& then : reports) {
    const auto run = report::find_run(store(), then.at("job"), then.at("run").get<std::string>()).value();
    EXPECT_THAT(run.warnings, IsEmpty());
    for (const Json& change : Json::diff(corrected(then), Json::parse(report::document(run).dump())))
      EXPECT_EQ(change.at("op"), "add") << change;
  }
}

TEST_P(StoredRecords, ServeAsBaselinesAndHaveProcessesSinceTheSecondRelease) {
  for (const Json& then : reports) {
    const auto run = report::find_run(store(), then.at("job"), then.at("run").get<std::string>()).value();
    const Json now = report::document(run);
    const bool is_first = source.filename() == "0.1.0";
    const Json& task = now.at("steps").at(0).at("tasks").at(0);
    EXPECT_EQ(task.at("processes").is_null(), is_first);
    EXPECT_TRUE(!is_first || task.at("stopped_processes").is_null());
    for (const Json& kill : now.at("oom_kills")) {
      EXPECT_EQ(kill.at("argv").is_null(), is_first);
      EXPECT_EQ(kill.at("others").is_null(), is_first);
    }
    EXPECT_EQ(report::parse_profile(corrected(then).dump(), "it").whole.peak,
              run.usage.memory.peak_without_cache);
  }
}

TEST_P(StoredRecords, AreListedAmongNewOnes) {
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
