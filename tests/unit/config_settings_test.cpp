#include "lib/config/settings.h"
#include "lib/sys/clock.h"
#include "tests/unit/property.h"

namespace jobhook::config {
namespace {

using namespace test;

Settings settings_from(std::string_view text) { return parse_settings(text, "site.json"); }

std::string settings_refusal(std::string_view text) {
  return refusal([&] { return settings_from(text); });
}

TEST(SettingsFile, TheExampleMeansWhatItSays) {
  const Settings settings = settings_from(source_file("examples/config.json"));
  EXPECT_TRUE(settings.allows("extern-pids"));
  EXPECT_FALSE(settings.allows("trace"));
  EXPECT_THAT(settings.detect, ElementsAre("slurm", "gitlab-ci"));
  EXPECT_EQ(settings.defaults, (Keys{{"job.memory", "8G"}, {"job.pids", "4096"}, {"job.time", "2h"}}));
  EXPECT_EQ(settings.user_memory, uint64_t{32} << 30);
  EXPECT_EQ(std::pair(settings.gid_range->first, settings.gid_range->last), std::pair(20000U, 20999U));
  EXPECT_EQ(settings.grace_time(), 30s);
  EXPECT_EQ(settings.retention, 90 * 24h);
  EXPECT_EQ(settings.records, "/var/log/jobhook");
}

TEST(SettingsFile, OneThatSaysNothingAllowsOnlyJoining) {
  for (const char* text : {"", "\r\n", "\xEF\xBB\xBF", "\xEF\xBB\xBF\r\n", "{}", R"({"allow": null})"}) {
    const Settings settings = settings_from(text);
    EXPECT_TRUE(settings.allows("join"));
    EXPECT_FALSE(settings.allows("extern-pids"));
  }
}

TEST(SettingsFile, IsReadAsPeopleTypeIt) {
  const Settings settings = settings_from(
      "\xEF\xBB\xBF{ // Ours\r\n"
      R"("Detect": "GitHub, Grid Engine,", "requireKernelLimits": "TRUE", "user-memory": 2147483648,
         "gid_range": " 7 - 9 ", "cgroup_parent": "batch//jobs/", "defaults": {"io.jobhook.Job.Pids": 9.0, "rank": null}})");
  EXPECT_THAT(settings.detect, ElementsAre("github-actions", "grid-engine"));
  EXPECT_TRUE(settings.require_kernel_limits);
  EXPECT_EQ(settings.user_memory, 2U << 30);
  EXPECT_EQ(settings.gid_range->last, 9U);
  EXPECT_EQ(settings.cgroup_parent, "/batch/jobs");
  EXPECT_EQ(settings.defaults, (Keys{{"job.pids", "9"}}));
}

TEST(SettingsFile, AMistakeIsRefusedWithTheFileAndTheCause) {
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"[]", "must hold an object"},
           {std::string{"\xFF\xFE{\0}\0", 6}, "save it as UTF-8"},
           {R"({"grase": 1})", "did you mean \"grace\""},
           {R"({"allow": ["joni"]})", "did you mean \"join\""},
           {R"({"gid_range": "0-9"})", "above 0"},
           {R"({"gid_range": "9-7"})", "FIRST-LAST"},
           {R"({"records": "logs"})", "absolute"},
           {R"({"records": "/srv\u0000/x"})", "NUL"},
           {R"({"cgroup_parent": "a/../b"})", "dots"},
           {R"({"retention": 30})", "no unit"},
           {R"({"grace": [1]})", "found array"},
           {R"({"user_memory": "1G", "userMemory": "9G"})", "twice"},
           {R"({"user_memory": "1G", "user_memory": "9G"})", "twice"},
           {R"({"defaults": {"job.pids": 1, "io.jobhook.job.pids": 9}})", "twice"},
           {R"({"defaults": {"job.memory": "lots"}})", "defaults: job.memory"},
           {R"({"defaults": {"extern-pids": "7"}})", "pids can't be a default"}}) {
    EXPECT_THAT(settings_refusal(text), AllOf(HasSubstr("site.json"), HasSubstr(cause))) << text;
  }
}

TEST(SettingsFile, ADamagedOneIsReadOrRefusedByName) {
  Inputs inputs;
  const std::string example = source_file("examples/config.json");
  for (int i = 0; i < 300; ++i) {
    ASSERT_THAT(settings_refusal(inputs.damaged(example)),
                testing::AnyOf("", testing::StartsWith("site.json")));
  }
}

TEST(SettingsFile, ANamedOneMustExist) {
  EXPECT_THAT(refusal([] { return load_settings({}, "/nonexistent/config.json"); }),
              HasSubstr("does not exist"));
}

TEST(SettingsFile, TheSchemaAndTheManualHaveEverySetting) {
  const Json schema = Json::parse(source_file("schemas/settings.schema.json"));
  const std::string manual = source_file("docs/settings.md");
  for (const std::string& name : known_settings()) {
    EXPECT_THAT(manual, HasSubstr(fmt::format("\n### {}\n", name)));
    for (const Json& example : schema.at("properties").at(name).at("examples")) {
      EXPECT_EQ(settings_refusal(Json{{name, example}}.dump()), "");
    }
  }
}

TEST(UsersSettings, CannotUndoTheSitesChoices) {
  const Settings both = tighten(
      settings_from(R"({"allow": ["join", "trace"], "require_kernel_limits": true, "records": "/site"})"),
      settings_from(
          R"({"allow": ["trace", "extern-pids"], "require_kernel_limits": false, "records": "/own"})"));
  EXPECT_THAT(*both.allow, ElementsAre("trace"));
  EXPECT_TRUE(both.require_kernel_limits);
  EXPECT_EQ(both.records, "/site");
}

TEST(UsersSettings, TheLowerOfTwoLimitsHolds) {
  Inputs inputs;
  const auto limited = [](uint64_t n) {
    return settings_from(
        fmt::format(R"({{"user_memory": "{0}M", "grace": {0}, "defaults": {{"step.memory": "{0}M"}}}})", n));
  };
  for (int i = 0; i < 100; ++i) {
    const uint64_t site = 1 + inputs.below(200);
    const uint64_t user = 1 + inputs.below(200);
    const Settings both = tighten(limited(site), limited(user));
    const Settings lower = limited(std::min(site, user));
    ASSERT_EQ(std::tie(both.user_memory, both.grace, both.defaults),
              std::tie(lower.user_memory, lower.grace, lower.defaults));
  }
}

}  // namespace
}  // namespace jobhook::config
