#pragma once

#include <string_view>

// What is known of the command lines of common programs.
namespace jobhook::record {

struct Tool {
  enum class Kind {
    kPlain,        // Only its options are known.
    kWrapper,      // It runs the program that it is given.
    kShell,        // It runs a script, from a file or from -c.
    kInterpreter,  // It runs a script or a module, which gets the arguments after that.
    kJvm,          // The same for a class or a jar.
    kCompiler,     // It works on source files, and writes the file after -o.
    kBuilder,      // It takes targets.
    kSubcommands,  // It takes a verb, such as "test".
    kTestRunner,   // It takes tests, as FILE::NAME.
  };

  // Each list has a space between its words.
  std::string_view names;
  Kind kind = Kind::kPlain;
  bool has_long_options = false;     // With one dash. Elsewhere "-pabc" is -p with a value.
  std::string_view subject_options;  // What follows one of these names the work.
  std::string_view value_options;    // What follows one of these is not yet the script or the class.
  std::string_view own_words;        // Its verbs, beside the common ones.
};

// By the path or the name of a program, a script or a main class. Null if it is not known.
const Tool* find_tool(std::string_view program);

// Whether it is a subcommand that many tools have.
bool is_common_verb(std::string_view word);
// The same for a long option with one dash.
bool is_common_option(std::string_view word);
// Whether it is a keyword of the shell's, or a command that the shell has built in.
bool is_shell_word(std::string_view word);
bool has_source_ending(std::string_view path);

}  // namespace jobhook::record
