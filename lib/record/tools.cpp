#include "lib/record/tools.h"

#include <algorithm>
#include <array>

#include "lib/sys/text.h"

namespace jobhook::record {
namespace {

using enum Tool::Kind;

constexpr auto kTools = std::to_array<Tool>({
    {"env sudo doas timeout nice ionice nohup setsid stdbuf time xargs busybox taskset flock tini dumb-init "
     "catatonit docker-init ccache sccache srun mpirun mpiexec npx xvfb-run "
     "exec command if then elif else while until do ! {",
     kWrapper},
    {"sh bash dash ash zsh ksh", kShell, false, "", "-o -O -eo -uo -euo -exo -euxo"},
    {"python pypy", kInterpreter, false, "-m", "-W -X"},
    {"node nodejs ruby perl php Rscript julia", kInterpreter, false, "", "-r --require --import"},
    {"java", kJvm, true, "-jar",
     "-cp -classpath --class-path -p --module-path --add-modules --add-opens --add-exports --add-reads"},
    {"gcc g++ cc c++ clang clang++ clang-tidy gfortran nvcc cc1 cc1plus f951 lto1 as ld ld.bfd ld.gold "
     "ld.lld "
     "collect2 javac tsc link",
     kCompiler, true},
    {"compile asm", kCompiler, true, "-p"},  // Go's, which are told their package.
    {"rustc clippy-driver", kCompiler, false, "--crate-name"},
    {"make gmake ninja ant org.apache.tools.ant.launch.Launcher", kBuilder},
    {"go terraform openssl migrate", kSubcommands, true},
    {"cargo git docker docker-compose podman buildah kubectl helm bazel pip uv poetry jobhook mvn mvnw "
     "gradle "
     "gradlew org.codehaus.plexus.classworlds.launcher.Launcher org.gradle.launcher.GradleMain "
     "org.gradle.wrapper.GradleWrapperMain",
     kSubcommands},
    {"npm yarn pnpm", kSubcommands, false, "run run-script"},
    {"redis-cli valkey-cli", kSubcommands, false, "", "", "ping set blpop brpop subscribe xread monitor"},
    {"dd", kSubcommands, false, "", "", "if of bs count"},  // busybox cuts its arguments at "=".
    {"pytest py.test", kTestRunner},
    {"find keytool jarsigner ffmpeg", kPlain, true},
});

const Tool* tool_named(std::string_view name) {
  const auto* found =
      std::ranges::find_if(kTools, [&](const Tool& tool) { return sys::is_among(name, tool.names); });
  return found == kTools.end() ? nullptr : found;
}

}  // namespace

const Tool* find_tool(std::string_view program) {
  std::string_view name = program.substr(program.rfind('/') + 1);
  if (const Tool* tool = tool_named(name)) return tool;
  // As in "python3.11" and "x86_64-linux-gnu-g++-12".
  name = name.substr(0, name.find_last_not_of("0123456789.-") + 1);
  return tool_named(sys::contains(name, "-linux-") ? name.substr(name.rfind('-') + 1) : name);
}

bool is_common_verb(std::string_view word) {
  return sys::is_among(
      word,
      "apply assemble bench build buildx check checkout ci clean clippy clone compile compose "
      "create deploy doc down exec fetch gc generate get init install integration-test lint "
      "login logs nextest package plan publish pull push run run-script start stop sync test "
      "up update verify vet wait");
}

bool is_common_option(std::string_view word) {
  return sys::is_among(
      word,
      "-config -database -debug -help -input -output -pack -password -pedantic -pipe -plugin "
      "-port -print -pthread -quiet -timeout -token -verbose -version");
}

bool is_shell_word(std::string_view word) {
  return sys::is_among(word,
                       ": . [ [[ } break case cd continue done echo esac eval exit export false fi for kill "
                       "printf read return set shift source test trap true ulimit umask unset wait");
}

bool has_source_ending(std::string_view path) {
  const size_t dot = path.rfind('.');
  return dot != std::string_view::npos && dot > 0 &&
         sys::is_among(path.substr(dot + 1),
                       "c cc cpp cxx cu f f90 F90 s S go rs java jar js mjs cjs ts py rb pl php R jl sh");
}

}  // namespace jobhook::record
