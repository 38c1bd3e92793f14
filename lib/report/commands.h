#pragma once

#include <string>

#include "lib/record/process.h"

// Command lines as people read them. They hold users' text as it is.
namespace jobhook::report {

// "cc1plus … src/parser.cpp": the program and, of a long line, the argument that most likely tells it from
// others of that program. With no command line it is the name.
std::string short_command(const record::Process& process);

// The same without folders and long numbers, which differ between machines and runs.
std::string portable_command(const record::Process& process);
// Of that, only the file or the package that it works on. Empty if it names none.
std::string subject_of_command(const record::Process& process);

// Up to `most` bytes of the line, or else the short form.
std::string long_command(const record::Process& process, size_t most);

// The short form for a sentence: in backquotes, or with no command line, "cc1plus (pid 60)".
std::string quoted_command(const record::Process& process);

}  // namespace jobhook::report
