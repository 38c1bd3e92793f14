#include <fmt/ranges.h>

#include "lib/record/command_line.h"
#include "lib/record/harmless.h"
#include "lib/record/script.h"
#include "lib/report/commands.h"
#include "lib/sys/text.h"
#include "tests/unit/property.h"

namespace jobhook::test::harmless {
namespace {

using Argv = std::vector<std::string>;

Argv words_of(std::string_view line) {
  Argv words;
  while (!line.empty()) words.push_back(record::take_word(line).value);
  return words;
}

Argv kept_of(const Argv& given) {
  return record::harmless_part(given, [](std::string_view path) {
    return sys::is_among(
        path,
        ". root data.csv certs/app.key /dev/zero /dev/null /usr/bin/dd /usr/bin/mysql /usr/bin/mvn "
        "/usr/bin/sleep /m/target/surefire/surefirebooter1418578589655693469.jar");
  });
}

std::string joined(const Argv& words) { return fmt::format("{}", fmt::join(words, " ")); }
std::string kept(std::string_view line) { return joined(kept_of(words_of(line))); }

std::string shown(const char* name, std::string_view line) {
  return report::short_command({.name = name, .argv = kept_of(words_of(line))});
}

TEST(Harmless, NoSecretSurvivesInALineAScriptOrATitle) {
  const std::string cases = source_file("tests/integration/command-lines");
  const auto lines = sys::split(cases, "\n");
  ASSERT_EQ(lines.size(), 40U);
  for (const std::string_view line : lines) {
    const std::string text{line};
    for (const Argv& given :
         {words_of(line), Argv{text}, words_of("sudo timeout 5 " + text), Argv{"bash", "-ec", text},
          Argv{"sh", "-c", fmt::format("cd . && x=$({0}) `{0}`", text)},
          Argv{"sh", "-c", "cat <<EOF\n" + text + "\nEOF"}})
      EXPECT_THAT(joined(kept_of(given)), Not(HasSubstr("q7"))) << joined(given);
  }
}

TEST(Harmless, OptionsNamesFilesAndShortNumbersStay) {
  for (const char* line :
       {"tool --jobs 4 --size=1.5G -j8 -xzf data.csv --tls-key certs/app.key - --", "dd if=/dev/zero bs=80M",
        "keytool -list -storepass", "make -C . check", "cargo test --release", "npm run test:unit",
        "python3.11 -u -m pytest tests/test_a.py::Suite::test_b", "java -Xmx2g -XX:+UseG1GC -cp . app.Main",
        "/bin/sh /usr/bin/mvn -q verify", "timeout 5 go test -race", "g++ -std=20 -c new.cpp -o new.o"})
    EXPECT_EQ(kept(line), line);
}

TEST(Harmless, AllElseIsElided) {
  EXPECT_EQ(kept("mysql -uroot -psecret app"), "mysql -u… -p… …");
  EXPECT_EQ(kept("tool --name=app 123456 https://host/ -Da.b=c X=y"), "tool --name=… … … -Da.b=… …");
  EXPECT_EQ(kept("pytest test_a.py::test_b[c]"), "pytest test_a.py::test_b…");
}

TEST(Harmless, APasswordIsElidedEvenIfItIsANumberOrAFilesName) {
  EXPECT_EQ(kept("tool -p root -a 1234 -p1234 --pin=1234 --password root PASSWORD=1234 AUTH 1234"),
            "tool -p … -a … -p… --pin=… --password … … … …");
}

TEST(Harmless, AScriptKeepsItsShape) {
  EXPECT_THAT(
      kept_of({"bash", "-eo", "pipefail", "-c",
               "setsid sleep 600 >/dev/null 2>&1 & X=y mysql -px a b | unknown c; sh -c 'dd a'\nexit 0"}),
      ElementsAre("bash", "-eo", "…", "-c",
                  "setsid sleep 600 >/dev/null 2>&1 & … mysql -p… … | …; sh -c 'dd …'\nexit 0"));
}

TEST(Harmless, ATitleKeepsOnlyWhatAKnownProgramPutsThere) {
  EXPECT_THAT(kept_of({"postgres: app shop 10.0.0.1(51234) SELECT"}),
              ElementsAre("postgres: app shop … SELECT"));
  EXPECT_THAT(kept_of({"[pytest-xdist running] t.py::test_a[b]"}),
              ElementsAre("[pytest-xdist running] t.py::test_a…"));
  EXPECT_THAT(kept_of({"worker: for alice 7"}), ElementsAre("worker: … 7"));
  EXPECT_EQ(record::harmless_name("npm login hunte"), "npm");
  EXPECT_EQ(record::harmless_name("db:hunter2@host"), "db");
}

TEST(Harmless, ASecretSurvivesInNoCompanyAndLookupsAreBounded) {
  Inputs inputs;
  const Argv programs{"sh", "env", "java", "python3", "gcc", "make", "go", "npm", "pytest", "tool"};
  const Argv pieces{" ",  " ", " ",  "-c", "-p", "--name", "=", "'",  "\"",
                    "\\", ";", "$(", ")",  "<",  "\n",     "#", "sh", "é\xff"};
  for (int round = 0; round < 3000; ++round) {
    Argv given{inputs.one_of(programs)};
    for (uint64_t count = inputs.below(round == 0 ? 1 : 6); count > 0; --count)
      given.push_back(inputs.mix(pieces, 4) + inputs.one_of({"", "", "Zq7@made~up"}) + inputs.mix(pieces, 2));
    if (round == 0) given.resize(5000, "word");
    int lookups = 0;
    const std::string text =
        joined(record::harmless_part(given, [&](std::string_view) { return ++lookups < 0; }));
    EXPECT_THAT(text, Not(HasSubstr("q7"))) << joined(given);
    EXPECT_LE(lookups, 256);
  }
}

TEST(Harmless, WhatIsLeftStillSaysWhatDied) {
  EXPECT_EQ(
      shown(
          "compile",
          "/go/pkg/tool/linux_amd64/compile -o /tmp/go-build3242683908/b002/_pkg_.a -trimpath /tmp/b002=x -p "
          "example.com/app/table -lang=go1.19 -complete -buildid Q-BgHjjH1CZva -pack ./table.go"),
      "compile … example.com/app/table");
  EXPECT_EQ(
      shown(
          "java",
          "/jdk/bin/java -jar /m/target/surefire/surefirebooter1418578589655693469.jar /m/target/surefire x"),
      "java … surefirebooter*.jar");
  EXPECT_EQ(shown("java", "java -jar /m/surefirebooter-20270102101010123_3.jar"),
            "java … surefirebooter-*.jar");
  EXPECT_EQ(shown("rustc",
                  "rustc --crate-name serde --edition=2021 src/lib.rs --error-format=json --crate-type lib "
                  "-C opt-level=3"),
            "rustc … serde");
  EXPECT_EQ(shown("dd", "sh -c 'setsid sleep 600 & dd if=/dev/zero'"), "dd");
  EXPECT_EQ(shown("build.sh", "/bin/sh ./build.sh 4"), "sh ./build.sh 4");
}

}  // namespace
}  // namespace jobhook::test::harmless
