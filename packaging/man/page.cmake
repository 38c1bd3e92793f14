# Writes OUTPUT, the man page NAME(SECTION), from the Markdown in SOURCE.
# "<!-- commands -->" there stands for the --help of JOBHOOK and of each of its commands, so neither can drift.

function(add_command)
  execute_process(COMMAND ${JOBHOOK} ${ARGN} --help OUTPUT_VARIABLE help COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "\n  [a-z][a-z-]*  " subcommands "${help}")
  if(ARGN)
    string(REGEX REPLACE "\n  (-h,--help|--config|--records|--user) [^\n]*" "" help "${help}")
    string(REGEX REPLACE "\nOptions:\n(\n|$)" "\n" help "${help}")
  endif()
  string(REGEX MATCH "^([^\n]*)\nUsage: ([^\n]*)\n(.*)" help "${help}")
  string(STRIP "${CMAKE_MATCH_3}" details)
  string(APPEND commands "### ${CMAKE_MATCH_2}\n\n${CMAKE_MATCH_1}\n\n")
  if(details)
    string(REPLACE "`" "" details "${details}")
    string(APPEND commands "```\n${details}\n```\n\n")
  endif()
  foreach(subcommand ${subcommands})
    string(STRIP ${subcommand} subcommand)
    add_command(${ARGN} ${subcommand})
  endforeach()
  set(commands "${commands}" PARENT_SCOPE)
endfunction()

file(READ ${SOURCE} text)
if(text MATCHES "<!-- commands -->")
  add_command()
  string(REPLACE "<!-- commands -->" "## Commands\n\n${commands}" text "${text}")
endif()
string(REGEX REPLACE "\\[([^]\n]*)\\]\\((annotations)\\.md[^)]*\\)" "\\1 (see **jobhook-\\2**(7))" text "${text}")
string(REGEX REPLACE "\\[([^]\n]*)\\]\\((settings)\\.md[^)]*\\)" "\\1 (see **jobhook-\\2**(5))" text "${text}")
string(REGEX REPLACE "\\[([^]\n]*)\\]\\(([a-z-]+\\.md)[^)]*\\)" "\\1 (docs/\\2)" text "${text}")
string(REGEX REPLACE "\\[([^]\n]*)\\]\\([^)]*\\)" "\\1" text "${text}")
# What follows the title is the synopsis.
string(REGEX MATCH "^# [^\n]*\n\n((    [^\n]*\n)+)(.*)" text "${text}")
file(WRITE ${OUTPUT}.md "# ${NAME} ${SECTION} \"\" \"jobhook ${VERSION}\"\n\n## NAME\n\n${NAME} - ${SUMMARY}\n\n"
                        "## SYNOPSIS\n\n${CMAKE_MATCH_1}\n## DESCRIPTION\n${CMAKE_MATCH_3}")
execute_process(COMMAND ${MD2MAN} -in ${OUTPUT}.md OUTPUT_VARIABLE page COMMAND_ERROR_IS_FATAL ANY)
# Its older releases name a font that a terminal lacks.
string(REPLACE "\\fB\\fC" "\\fB" page "${page}")
# It lets only some cells wrap, so a table could be wider than the terminal.
string(REGEX REPLACE "\t([^\t\n{]+ [^\t\n{]+)\n" "\tT{\n\\\\&\\1\nT}\n" page "${page}")
# The first line has man lay out the tables.
file(WRITE ${OUTPUT} "'\\\" t\n${page}")
