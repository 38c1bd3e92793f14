#include "lib/record/command_line.h"
#include "lib/record/masking.h"
#include "lib/sys/text.h"
#include "tests/unit/property.h"

namespace jobhook::record {
namespace {

using Argv = std::vector<std::string>;

TEST(CommandLines, WhatLooksLikeACredentialIsMasked) {
  for (const auto& [given, kept] : std::vector<std::pair<Argv, Argv>>{
           {{"x", "--password=a b", "--api-key", "a", "-v"},
            {"x", "--password=***", "--api-key", "***", "-v"}},
           {{"env", "DB_PASS=a", "-Dssl.keyStorePassword=a"},
            {"env", "DB_PASS=***", "-Dssl.keyStorePassword=***"}},
           {{"git", "https://me:a@b@host/x", "https://a@host"},
            {"git", "https://me:***@host/x", "https://***@host"}},
           {{"curl", "-u", "me:a", "-H", "Authorization: Bearer a"},
            {"curl", "-u", "***", "-H", "Authorization: ***"}},
           {{"curl", "http://host/?page=2&token=a"}, {"curl", "http://host/?page=2&token=***"}},
           {{"sh", "-ec", "TOKEN='a b' make; x --secret a -k"},
            {"sh", "-ec", "TOKEN=*** make; x --secret *** -k"}},
           {{"x", "--db.password", "a", "--authKey=a", "AccountKey=a", "--user=me:a"},
            {"x", "--db.password", "***", "--authKey=***", "AccountKey=***", "--user=***"}},
           {{"sh", "-c", R"(x --auth.token a -d "{\"password\":\"a\"}")"},
            {"sh", "-c", R"(x --auth.token *** -d "{\"password\":\***}")"}},
           {{"curl", "-fsSu", "ci:a", "-uci:a", "-sUci:a", "--proxy-user", "ci:a"},
            {"curl", "-fsSu", "***", "-uci:***", "-sUci:***", "--proxy-user", "***"}},
           {{"sh", "-c", "curl -fsSu 'ci:a b' -uci:a x"}, {"sh", "-c", "curl -fsSu *** -uci:*** x"}},
           {{"psql", "postgres://app:a/b@db/app", "redis://:1/a'b@db"},
            {"psql", "postgres://app:***@db/app", "redis://:***@db"}},
           {{"x", "--requirepass", "a", "PGPASS=a"}, {"x", "--requirepass", "***", "PGPASS=***"}},
           {{"echo", "ghp_0123456789abcdefghij"}, {"echo", "***"}}})
    EXPECT_EQ(masked(given), kept);
}

TEST(CommandLines, OrdinaryOnesStayAsTheyAre) {
  for (const Argv& given :
       std::vector<Argv>{{"g++", "-c", "src/tokenizer.cpp", "-o", "keyboard.o"},
                         {"pytest", "test_auth.py::test_key", "--user=me"},
                         {"git", "log", "--author", "me", "ssh://git@host/x", "http://host:4873/@scope/x"},
                         {"docker", "login", "--password-stdin", "-u", "me", ""}})
    EXPECT_EQ(masked(given), given);
}

TEST(CommandLines, AnyIsBoundedTextThatKeepsBothEnds) {
  test::Inputs inputs;
  for (int i = 0; i < 300; ++i) {
    Argv given{"first"};
    for (uint64_t count = inputs.below(40); count > 0; --count)
      given.push_back(inputs.mix({"token", "=", ":", "//", "@", "'", " ", "-c", "-u", inputs.bytes(99)}, 12));
    given.insert(given.end(), {i == 0 ? std::string(2 << 20, 'x') : "", "last"});
    const Argv kept = abridged(masked(given));
    std::string all;
    for (const std::string& word : kept) all += word;
    EXPECT_LE(all.size(), kLongestCommandLine + 3);
    EXPECT_EQ(all, sys::valid_utf8(all));
    EXPECT_EQ(kept.front() + kept.back(), "firstlast");
  }
}

}  // namespace
}  // namespace jobhook::record
