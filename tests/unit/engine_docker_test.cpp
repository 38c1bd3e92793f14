#include <string>

#include "lib/engine/docker.h"
#include "lib/sys/json.h"
#include "tests/unit/property.h"

namespace jobhook::engine {
namespace {

using namespace test;

class DockerInstall : public testing::Test {
 protected:
  Scratch tree;
  std::string file = tree.path("daemon.json");
  Wrapper wrapper{"/bin/jobhook-runtime", "runc"};
};

TEST_F(DockerInstall, KeepsOrderAndLayoutAndIsUndone) {
  const std::string before = "{\r\n\t\"mtu\": 1400,\r\n\t\"debug\": true\r\n}\r\n";
  tree.write("daemon.json", before);
  carry_out(install_docker(file, wrapper));
  EXPECT_EQ(docker_runtime(file).program, wrapper.path);
  EXPECT_THAT(install_docker(file, wrapper).changes, IsEmpty());
  carry_out(uninstall_docker(file));
  EXPECT_EQ(tree.read("daemon.json"), before);
}

TEST_F(DockerInstall, RestoresTheDefaultThatItReplaced) {
  const std::string before =
      R"({"default-runtime": "fast", "runtimes": {"fast": {"path": "/opt/crun", "runtimeArgs": ["--debug"]}}})";
  tree.write("daemon.json", before);
  EXPECT_THAT(refusal([&] { return install_docker(file, wrapper); }), HasSubstr(R"("runtime": "/opt/crun")"));
  carry_out(install_docker(file, {wrapper.path, "/opt/crun"}));
  EXPECT_EQ(Json::parse(tree.read("daemon.json"))["runtimes"]["jobhook-fast"],
            Json({{"path", wrapper.path}, {"runtimeArgs", {"--debug"}}}));
  carry_out(uninstall_docker(file));
  EXPECT_EQ(Json::parse(tree.read("daemon.json")), Json::parse(before));
}

TEST_F(DockerInstall, LeavesAUnitFileThatItDidNotWrite) {
  tree.write("jobhook.conf", "[Service]\nNice=5\n");
  const std::string unit_file = tree.path("jobhook.conf");
  Plan plan;
  EXPECT_THROW(wrap_build_steps(plan, unit_file, wrapper), sys::Refusal);
  EXPECT_THROW(unwrap_build_steps(plan, unit_file), sys::Refusal);
  EXPECT_THAT(plan.changes, IsEmpty());
}

TEST_F(DockerInstall, RemovesAFileThatItMade) {
  carry_out(install_docker(file, wrapper));
  EXPECT_EQ(docker_runtime(file).program, wrapper.path);
  carry_out(uninstall_docker(file));
  EXPECT_FALSE(sys::exists(file));
}

TEST_F(DockerInstall, RefusesAMalformedFileByName) {
  for (const char* text :
       {"{", "[]", R"({"runtimes": []})", R"({"default-runtime": 1})", R"({"runtimes": {"jobhook": 1}})"}) {
    tree.write("daemon.json", text);
    EXPECT_THAT(refusal([&] { return install_docker(file, wrapper); }), HasSubstr(file)) << text;
  }
}

TEST_F(DockerInstall, GivesARuntimeWithATypeNoPath) {
  const std::string before = R"({"default-runtime": "shim", "runtimes": {"shim":
      {"runtimeType": "io.containerd.runc.v2", "options": {"BinaryName": "/opt/crun", "Root": "/r"}}}})";
  tree.write("daemon.json", before);
  EXPECT_THAT(refusal([&] { return install_docker(file, wrapper); }), HasSubstr(R"("runtime": "/opt/crun")"));
  carry_out(install_docker(file, {wrapper.path, "/opt/crun"}));
  EXPECT_EQ(Json::parse(tree.read("daemon.json"))["runtimes"]["jobhook-shim"], Json::parse(R"(
      {"runtimeType": "io.containerd.runc.v2", "options": {"BinaryName": "/bin/jobhook-runtime", "Root": "/r"}})"));
  EXPECT_THAT(install_docker(file, wrapper).changes, IsEmpty());
  carry_out(uninstall_docker(file));
  EXPECT_EQ(Json::parse(tree.read("daemon.json")), Json::parse(before));
}

TEST_F(DockerInstall, RepairsItsRuntimeIfThatHasBothATypeAndAPath) {
  tree.write("daemon.json", R"({"default-runtime": "jobhook-shim", "runtimes": {"jobhook-shim":
      {"runtimeType": "io.containerd.runc.v2", "path": "/old/jobhook-runtime"}}})");
  carry_out(install_docker(file, wrapper));
  EXPECT_THAT(tree.read("daemon.json"), Not(HasSubstr("path")));
  EXPECT_EQ(docker_runtime(file).program, wrapper.path);
}

TEST_F(DockerInstall, RefusesAShimThatCallsNoRunc) {
  for (const char* text :
       {R"({"default-runtime": "io.containerd.kata.v2"})",
        R"({"default-runtime": "kata", "runtimes": {"kata": {"runtimeType": "io.containerd.kata.v2"}}})"}) {
    tree.write("daemon.json", text);
    for (const char* runtime : {"runc", "kata", "io.containerd.kata.v2"})
      EXPECT_THAT(refusal([&] {
                    return install_docker(file, {wrapper.path, runtime});
                  }),
                  HasSubstr("calls no runc"));
  }
}

TEST_F(DockerInstall, DoesNotTakeOverAnothersRuntimeOfItsName) {
  tree.write("daemon.json", R"({"runtimes": {"jobhook": {"runtimeType": "io.containerd.kata.v2"}}})");
  EXPECT_THAT(refusal([&] { return install_docker(file, wrapper); }), HasSubstr("not jobhook's"));
}

TEST(DockerInfo, TheFileFillsInOnlyTheProgramOfTheRuntimeThatItNames) {
  const std::string info = R"({"Name": "node7", "DefaultRuntime": "a", "Runtimes": {"a": {}},
                               "SecurityOptions": ["name=rootless"]})";
  EXPECT_EQ(parse_docker_info(info, {"a", "/by-file"}).runtime.program, "/by-file");
  EXPECT_EQ(parse_docker_info(info, {"b", "/by-file"}).runtime.program, "a");
  EXPECT_TRUE(parse_docker_info(info, {}).is_rootless);
}

TEST(DockerInfo, IsNotTakenFromAClientWithNoDockerd) {
  for (const char* text :
       {R"({"DefaultRuntime": "", "ServerErrors": ["Cannot connect"]})", R"({"host": {}})", "["})
    EXPECT_THROW(parse_docker_info(text, {}), sys::Error) << text;
}

}  // namespace
}  // namespace jobhook::engine
