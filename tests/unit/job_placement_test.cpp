#include <gmock/gmock.h>

#include <optional>
#include <string>

#include "lib/job/engines/facts.h"
#include "lib/job/model/placement.h"
#include "lib/job/model/tree.h"

namespace jobhook::job {
namespace {

constexpr cgroup::Features kV1{.name = "v1", .moves_by_controller = true};
constexpr cgroup::Features kV2{.name = "v2", .sums_oom_kills = true, .can_delegate = true};
constexpr cgroup::Features kSystemd{
    .name = "v2", .sums_oom_kills = true, .can_delegate = true, .has_systemd = true};

struct Engine {
  const char* name;
  Callers callers;
  oci::Annotations annotations;
  bool can_use_systemd = true;
};

Engine podman() { return {"podman", {"crun", {"crun", "create"}, "conmon"}}; }
Engine docker() { return {"docker", {"runc", {"runc", "create"}, "containerd-shim"}}; }
Engine ctr_runc() { return {"ctr runc", {"runc", {"runc", "create"}, "containerd-shim"}, {}, false}; }
Engine ctr_crun() { return {"ctr crun", {"crun", {"crun", "create"}, "containerd-shim"}, {}, false}; }
Engine crio() {
  return {"cri-o", {"crun", {"crun", "create"}, "conmon"}, {{"io.container.manager", "cri-o"}}};
}
Engine bare_runc() { return {"runc run", {"runc", {"runc", "run"}, "sh"}}; }

// Takes a container through the filter, if there is one, and then through prestart.
Placement place(const Engine& engine, const cgroup::Features& cgroups, uid_t uid, bool is_filtered,
                bool has_pid_namespace = true) {
  const Host host{cgroups, {.uid = uid}};
  const bool can_make_cgroups = uid == 0 || cgroups.has_systemd;
  const auto tree = can_make_cgroups ? std::optional{default_tree(host)} : std::nullopt;
  const SpecFacts spec{engine_facts(engine.annotations, {}), cgroups.has_systemd && engine.can_use_systemd
                                                                 ? "machine.slice:engine:id"
                                                                 : "/default/id"};
  const ContainerFacts facts{.engine = engine_facts(engine.annotations, engine.callers),
                             .inode = can_make_cgroups ? std::optional<uint64_t>{7} : std::nullopt,
                             .is_in_level = is_filtered && tree && can_redirect(host, spec, &*tree),
                             .is_named_after_it = can_make_cgroups,
                             .has_pid_namespace = has_pid_namespace};
  return plan_placement(host, facts, tree);
}

// A letter for the filter, and one for the hooks alone: in the Job, Moved, its Own cgroup, No cgroup.
std::string letters(const Engine& engine, const cgroup::Features& cgroups, uid_t uid) {
  const auto letter = [&](bool is_filtered) {
    return "NJMO"[place(engine, cgroups, uid, is_filtered).row.index()];
  };
  return {letter(true), letter(false)};
}

TEST(Placement, EveryEngineCgroupVersionAndUser) {
  // clang-format off
  const std::vector<std::pair<Engine, std::string>> table{
      //             v1      v2      v2 with systemd; root, then a plain user
      {podman(),    "JM NN   JO NN   JO JO"},
      {docker(),    "JM NN   JO NN   JO JO"},
      {bare_runc(), "JM NN   JO NN   JO JO"},
      {ctr_runc(),  "JM NN   JO NN   JO OO"},
      {ctr_crun(),  "JO NN   JO NN   JO OO"},
      {crio(),      "OO NN   OO NN   OO OO"},
  };
  // clang-format on
  for (const auto& [engine, expected] : table) {
    std::string found;
    for (const cgroup::Features& cgroups : {kV1, kV2, kSystemd})
      found +=
          (found.empty() ? "" : "   ") + letters(engine, cgroups, 0) + " " + letters(engine, cgroups, 1000);
    EXPECT_EQ(found, expected) << engine.name;
  }
}

TEST(Placement, AContainerThatItsRuntimeFindsByCgroupIsNotMoved) {
  EXPECT_TRUE(place(podman(), kV1, 0, false, false).is<OwnCgroup>());
}

TEST(Placement, InitLeavesACgroupThatWouldTakeItsOomCountAlong) {
  EXPECT_TRUE(place(bare_runc(), kV1, 0, true).has_left_origin());
  EXPECT_FALSE(place(bare_runc(), kV2, 0, true).has_left_origin());
  EXPECT_FALSE(place(podman(), kV1, 0, true).has_left_origin());
}

TEST(Placement, ACgroupThatIsOnlySharedIsNeverTheContainersOwn) {
  EXPECT_TRUE(plan_placement({kV2}, {.inode = 7}, std::nullopt).is<Tracked>());
  EXPECT_TRUE(plan_placement({kV2}, {.is_named_after_it = true}, std::nullopt).is<Tracked>());
}

TEST(Placement, TheFilterKeepsTheEnginesNameForTheContainer) {
  EXPECT_EQ(redirected_path({.cgroups_path = "machine.slice:libpod:c1"}, "/a.slice/a-b.slice", "x"),
            "a-b.slice:libpod:c1");
  EXPECT_EQ(redirected_path({.cgroups_path = "/default/c1"}, "/job/task_0", "x"), "/job/task_0/c1");
  EXPECT_EQ(redirected_path({.cgroups_path = "/default/.."}, "/job/task_0", "x"), "/job/task_0/container");
}

Origin limited_origin(const std::string& path, const Limits& limits, bool has_cpuset = false) {
  return {.cgroup = path, .ancestors = {{path, limits, has_cpuset}}};
}

TEST(Trees, GoBeneathALimitOrElseCopyIt) {
  const auto plans = plan_trees({kV1}, limited_origin("/ci", {.memory = 64}));
  ASSERT_EQ(plans.size(), 2);
  EXPECT_EQ(std::tie(plans[0].base, plans[0].copied), std::tuple("/ci", Limits{}));
  EXPECT_EQ(std::tie(plans[1].base, plans[1].copied.memory, plans[1].copied_from),
            std::tuple("", 64U, "/ci"));
}

TEST(Trees, AreNeverBuiltInAServiceOrInAnotherJob) {
  EXPECT_EQ(plan_trees({kSystemd}, limited_origin("/system.slice/ci.service", {.memory = 64})).size(), 1);
  EXPECT_EQ(plan_trees({kV1}, limited_origin("/jobhook/uid_0/job_a.1", {.memory = 64})).size(), 1);
}

TEST(Trees, ACommandStaysWhereMovingWouldCostItItsCpus) {
  const Origin origin = limited_origin("/system.slice/ci.service", {}, true);
  Tree tree = plan_trees({kSystemd}, origin).back();
  tree.job = job_path(tree, 0, "a.1");
  EXPECT_TRUE(plan_placement({kSystemd}, {}, origin, tree).is<Tracked>());
  EXPECT_TRUE(plan_placement({kSystemd}, {}, {}, tree).is<InJob>());
}

TEST(Trees, AContainerOfAnotherPodDoesNotJoin) {
  const Tree tree{.base = "/pod1", .job = "/pod1/jobhook/uid_0/job_a.1"};
  EXPECT_TRUE(can_join(tree, {.cgroup = "/pod1", .chosen_parent = "/pod1"}));
  EXPECT_FALSE(can_join(tree, {.cgroup = "/pod2", .chosen_parent = "/pod2"}));
}

}  // namespace
}  // namespace jobhook::job
