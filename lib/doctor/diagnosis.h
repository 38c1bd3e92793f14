#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/engine/client.h"
#include "lib/job/store/context.h"
#include "lib/record/event.h"

// What `jobhook doctor` learns. schemas/doctor.schema.json lists the ids and levels, which never change.
namespace jobhook::doctor {

// Something that is wrong, and that someone can put right.
struct Finding {
  std::string id;
  std::string problem;
  std::string remedy;

  bool operator==(const Finding&) const = default;
  // From an error's message, which has the form "CAUSE; REMEDY".
  static Finding from_message(std::string id, const std::string& message);
};

// How far one promise holds here. A low level is no finding: some hosts can do no better.
struct Guarantee {
  std::string id;
  std::string level;
  std::string detail;
};

// What the trial job's record says.
struct Proof {
  double seconds = 0;
  std::optional<record::OomKill> oom_kill;
  std::vector<record::NamedProcess> leftovers;
};

// What became of a real container in a job, started through an engine.
struct ContainerTrial {
  std::string result;  // "held", "failed" or "not-run".
  std::string detail;
};

// The --config and --records that an engine's hooks are given; empty for the defaults.
struct HookOptions {
  std::string config;
  std::string records;
};

enum class Entry { kUnknown, kNone, kHooks, kWrapper, kFilter };
NLOHMANN_JSON_SERIALIZE_ENUM(Entry, {{Entry::kUnknown, "unknown"},
                                     {Entry::kNone, "none"},
                                     {Entry::kHooks, "hooks"},
                                     {Entry::kWrapper, "wrapper"},
                                     {Entry::kFilter, "filter"}})

// How an engine calls jobhook.
struct EngineStatus {
  std::string name;
  Entry entry = Entry::kUnknown;
  std::string detail;
  HookOptions hook_options;
  std::optional<engine::Client> client;  // Set if this user can start a container through it now.
  std::optional<ContainerTrial> trial;   // In the end, set for each engine that calls jobhook.

  [[nodiscard]] bool calls_jobhook() const { return entry != Entry::kNone && entry != Entry::kUnknown; }
  // Whether nothing shows that anyone has tried to set it up.
  [[nodiscard]] bool is_untouched() const { return entry == Entry::kNone && detail.empty(); }
  void forgo_trial(std::string reason) { trial = {"not-run", std::move(reason)}; }
};

struct Diagnosis {
  job::Context context;  // Without the settings that have a mistake.
  std::vector<Guarantee> guarantees;
  std::optional<Proof> proof;
  std::vector<EngineStatus> engines;
  std::vector<Finding> findings;

  void add(Finding finding);  // Unless it is there already.
  [[nodiscard]] bool kernel_limits_memory() const;
};

}  // namespace jobhook::doctor
