#include <sys/stat.h>

#include <filesystem>
#include <string>

#include "lib/engine/client.h"
#include "lib/engine/podman.h"
#include "lib/engine/toml.h"
#include "lib/engine/wrapper.h"
#include "tests/unit/property.h"

namespace jobhook::engine {
namespace {

using namespace test;

class PodmanInstall : public testing::Test {
 protected:
  Scratch tree;
  PodmanFiles site{{tree.path("usr/containers.conf")}, tree.path("etc/containers.conf.d/zz-jobhook.conf")};
  PodmanFiles user{{site.drop_in}, tree.path("home/containers.conf.d/zz-jobhook.conf")};
  std::string own = tree.path("etc/jobhook/hooks.d");
  HookCall call{"/opt/a \"b\"/jobhook", {"--records", "/srv/records"}};
};

TEST_F(PodmanInstall, KeepsTheDefaultDirectoryAndDefinesThreeStages) {
  carry_out(install_podman(site, call));
  EXPECT_THAT(podman_hook_directories(site), ElementsAre("/usr/share/containers/oci/hooks.d", own));
  const auto definitions = find_definitions({own});
  ASSERT_EQ(definitions.size(), 3U);
  for (const Definition& definition : definitions) {
    EXPECT_EQ(definition.call.program, call.program);
    EXPECT_EQ(definition.call.options, call.options);
  }
  EXPECT_THAT(install_podman(site, call).changes, IsEmpty());
}

TEST_F(PodmanInstall, KeepsTheDirectoriesInForce) {
  tree.write("usr/containers.conf", "[engine]\nhooks_dir = ['/hidden']\n");
  tree.write("etc/containers.conf", "\xEF\xBB\xBF[engine]\r\nhooks_dir = ['/a']\r\n");
  tree.write("etc/containers.conf.d/gpu.conf", "engine.hooks_dir = ['/b', {append = true}]");
  tree.write("etc/containers.conf.d/old.conf.bak", "engine.hooks_dir = ['/unread']");
  carry_out(install_podman(site, call));
  EXPECT_THAT(tree.read("etc/containers.conf.d/zz-jobhook.conf"),
              HasSubstr(R"(["/a", "/b", ")" + own + "\"]"));
}

TEST_F(PodmanInstall, KeepsTheDirectoriesOfAPodmanUnderAPrefix) {
  tree.write("usr/containers.conf", "engine.hooks_dir = ['/system']");
  tree.write("env/share/containers/containers.conf", "engine.hooks_dir = ['/prefix']");
  const auto inherited_under = [&](const std::string& prefix) {
    return podman_hook_directories(
        site.with_drop_in(tree.path(prefix + "/etc/containers/containers.conf.d/j.conf")));
  };
  EXPECT_THAT(inherited_under("env"), ElementsAre("/prefix"));
  EXPECT_THAT(inherited_under("other"), ElementsAre("/system"));
}

TEST_F(PodmanInstall, NamesNoOtherDirectoryWherePodmanCanAppend) {
  tree.write("etc/containers.conf", "engine.hooks_dir = ['/a']");
  carry_out(install_podman(site, call));
  carry_out(install_podman(site, call, {{.can_append = true}}));
  EXPECT_THAT(tree.read("etc/containers.conf.d/zz-jobhook.conf"),
              HasSubstr("hooks_dir = [\"" + own + "\", {append = true}]\n"));
  tree.write("etc/containers.conf", "engine.hooks_dir = ['/b']");
  EXPECT_THAT(podman_hook_directories(site), ElementsAre("/b", own));
}

TEST_F(PodmanInstall, RepeatsWhatEachPodmanReadsIfOneCannotAppend) {
  tree.write("etc/containers.conf", "engine.hooks_dir = ['/a']");
  carry_out(install_podman(site, call, {{true, {"/rootless"}}, {false, {}}}));
  EXPECT_THAT(tree.read("etc/containers.conf.d/zz-jobhook.conf"), Not(HasSubstr("append")));
  const auto directories = podman_hook_directories(site);
  EXPECT_THAT(directories, ElementsAre("/a", "/rootless", own));
  EXPECT_THAT(install_podman(site, call, {{true, directories}, {false, {}}}).changes, IsEmpty());
}

TEST_F(PodmanInstall, AUsersDefinitionsHideTheSites) {
  carry_out(install_podman(site, call));
  carry_out(install_podman(user, {"/home/jobhook", {}}));
  const auto definitions = find_definitions(podman_hook_directories(user));
  ASSERT_EQ(definitions.size(), 3U);
  for (const Definition& definition : definitions) EXPECT_EQ(definition.call.program, "/home/jobhook");
}

TEST_F(PodmanInstall, RefusesWhenALaterFileWouldUndoIt) {
  tree.write("etc/containers.conf.d/zzz.conf", "engine.hooks_dir = ['/b']");
  EXPECT_THAT(refusal([&] { return install_podman(site, call); }), HasSubstr("zzz.conf has the last word"));
}

TEST_F(PodmanInstall, RefusesAMalformedFileByName) {
  for (const char* text :
       {"[engine", "[=]", "[[[", "a = 1 é", "engine.hooks_dir = '/a'", "engine.hooks_dir = [1]"}) {
    tree.write("etc/containers.conf", text);
    EXPECT_THAT(refusal([&] { return install_podman(site, call); }), HasSubstr("etc/containers.conf"))
        << text;
  }
}

TEST_F(PodmanInstall, LeavesAFileThatItDidNotWrite) {
  tree.write("etc/containers.conf.d/zz-jobhook.conf", "# Mine\n");
  EXPECT_THAT(refusal([&] { return install_podman(site, call); }), HasSubstr("did not write"));
  EXPECT_THAT(refusal([&] { return uninstall_podman(site); }), HasSubstr("did not write"));
}

TEST_F(PodmanInstall, IsReadableByAllWhateverTheUmask) {
  const mode_t before = ::umask(077);
  carry_out(install_podman(site, call));
  EXPECT_EQ(::umask(before), 077U);
  for (const auto& entry : std::filesystem::recursive_directory_iterator{tree.path()}) {
    EXPECT_EQ(static_cast<int>(entry.status().permissions()), entry.is_directory() ? 0755 : 0644) << entry;
  }
}

TEST_F(PodmanInstall, UninstallRemovesAllOfIt) {
  carry_out(install_podman(site, call));
  carry_out(uninstall_podman(site));
  EXPECT_FALSE(sys::exists(site.drop_in));
  EXPECT_FALSE(sys::exists(tree.path("etc/jobhook")));
  EXPECT_THAT(uninstall_podman(site).changes, IsEmpty());
}

TEST(EnginePlan, AFailureUndoesTheEarlierChanges) {
  const Scratch tree;
  tree.write("old", "before");
  const Plan plan{.changes = {{tree.path("old"), "before", "after"},
                              {tree.path("new/file"), std::nullopt, "text"},
                              {tree.path("old/beneath"), std::nullopt, "text"}}};
  EXPECT_THROW(carry_out(plan), sys::Error);
  EXPECT_EQ(tree.read("old"), "before");
  EXPECT_FALSE(sys::exists(tree.path("new")));
}

TEST(EnginePlan, ALinkStaysALink) {
  const Scratch tree;
  tree.write("managed", "before");
  std::filesystem::create_symlink("managed", tree.path("link"));
  carry_out({.changes = {{tree.path("link"), "before", "after"}}});
  EXPECT_EQ(tree.read("managed"), "after");
}

TEST(EnginePlan, ShowsOnlyTheLinesThatChange) {
  EXPECT_EQ(describe({"f", "a\nb\nc\nd\n", "a\nB\nc\nd\ne\n"}), "Change f\n  - b\n  + B\n  + e\n");
}

TEST(EngineClient, QuotesAPathThatWouldBreakAMount) {
  const ContainerRequest container{.name = "c", .files = {{"/in", "/a,\"b"}}, .command = {"/in"}};
  const auto commands = commands_for({Client::Kind::kPodman, {"podman"}}, container);
  EXPECT_THAT(commands.run.at(0),
              testing::Contains(R"(--mount=type=bind,"source=/a,""b",destination=/in,readonly)"));
}

TEST(EngineClient, TheReasonIsTheLastLineThatIsNoPointerToHelp) {
  EXPECT_EQ(reason_in("warning\ndocker: no such runtime.\nSee 'docker run --help'.\n"),
            "docker: no such runtime.");
  EXPECT_EQ(reason_in("\n"), "it gave no reason");
}

class CrioInstall : public testing::Test {
 protected:
  Scratch tree;
  std::string file = tree.path("crio.conf.d/zz-jobhook.conf");
  Wrapper wrapper{"/bin/jobhook-runtime", "/opt/crun"};
};

TEST_F(CrioInstall, ChangesOnlyThePathOfTheDefaultHandler) {
  tree.write("crio.conf.d/10-crio", R"(
    [crio.runtime]
    default_runtime = "crun"
    [crio.runtime.runtimes.crun]
    runtime_path = "/opt/crun"
    monitor_path = "/opt/conmon"
    allowed_annotations = ["a"])");
  carry_out(install_crio(file, wrapper));
  EXPECT_EQ(
      value_at(parse_toml(*read_engine_file(file), file).values, {"crio", "runtime", "runtimes", "crun"}),
      Json(
          {{"runtime_path", wrapper.path}, {"monitor_path", "/opt/conmon"}, {"allowed_annotations", {"a"}}}));
  EXPECT_EQ(crio_runtime(file), wrapper.path);
  EXPECT_THAT(install_crio(file, wrapper).changes, IsEmpty());
  carry_out(uninstall_crio(file));
  EXPECT_EQ(crio_runtime(file), "/opt/crun");
}

TEST_F(CrioInstall, NeverGuessesOrSwitchesTheRuntime) {
  EXPECT_THAT(refusal([&] { return install_crio(file, wrapper); }), HasSubstr("sets default_runtime"));
  tree.write("crio.conf", "crio.runtime.default_runtime = 'runc'");
  EXPECT_THAT(refusal([&] { return install_crio(file, wrapper); }), HasSubstr("runs \"runc\""));
}

}  // namespace
}  // namespace jobhook::engine
