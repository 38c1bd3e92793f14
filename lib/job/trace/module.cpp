#include "lib/job/trace/module.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/user.h"

namespace jobhook::job {
namespace {

auto* load_trace_module(const std::string& backend) {
  const std::string prefix = sys::parent_of(sys::parent_of(sys::own_executable()));
  const std::string path = fmt::format("{}/lib/jobhook/trace-{}.so", prefix, backend);
  void* module = ::dlopen(path.c_str(), RTLD_NOW);
  void* entry = module != nullptr ? ::dlsym(module, "jobhook_trace_call") : nullptr;
  if (entry == nullptr)
    sys::refuse("cannot load the {} trace back end: {}; install what is missing", backend, ::dlerror());
  return reinterpret_cast<decltype(&jobhook_trace_call)>(entry);
}

}  // namespace

trace::Answer parse_trace_answer(std::string_view text) {
  auto answer = sys::parse_json(text, "the tracer's answer").get<trace::Answer>();
  if (answer.error && answer.is_refusal) throw sys::Refusal{*answer.error};
  if (answer.error) throw sys::Error{*answer.error};
  return answer;
}

trace::Answer call_trace_module(const std::string& backend, const trace::ModuleRequest& request) {
  static std::map<std::string, decltype(&jobhook_trace_call)> entries;
  auto& entry = entries[backend];
  if (entry == nullptr) entry = load_trace_module(backend);
  return parse_trace_answer(entry(sys::to_text(Json(request)).c_str()));
}

}  // namespace jobhook::job
