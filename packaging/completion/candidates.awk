# The arguments are the words after the program, without their quotes; the last is the one to complete. Prints what
# it may be: "files", "directories", "programs", "users", "signals", "pids", or "words" and then one on each line,
# with any description after a tab.

function shell_word(text,    parts, total, i, word) {
    total = split(text, parts, "\047")
    for (i = 1; i <= total; i++) word = word (i > 1 ? "\\\047" : "") "\047" parts[i] "\047"
    return total ? word : "\047\047"
}

function find(kind, name,    i) {
    for (i = 1; i <= help["count"]; i++)
        if (help[i, "kind"] == kind && index("," help[i, "name"] ",", "," name ",")) return i
}

# A last positional that repeats takes all the rest.
function positional(number,    i) {
    for (i = 1; i <= help["count"]; i++)
        if (help[i, "kind"] == "positional" && (--number == 0 || help[i, "repeats"])) return i
}

# Prints each string under `key` in the JSON of a command. One with a control character cannot be typed.
function print_names(key, arguments,    command, line, name, seen) {
    command = "\"$JOBHOOK\"" common " " arguments " 2> /dev/null"
    while ((command | getline line) > 0) {
        while (match(line, "\"" key "\": ?\"([^\"\\\\]|\\\\.)*\"")) {
            name = substr(line, RSTART, RLENGTH - 1)
            line = substr(line, RSTART + RLENGTH)
            sub(/^[^:]*: ?"/, "", name)
            gsub(/\\\\/, "\n", name)
            gsub(/\\"/, "\"", name)
            if (name ~ /\\/ || seen[name]++) continue
            gsub(/\n/, "\\", name)
            print name
        }
    }
    close(command)
}

function print_values(entry,    type, text) {
    type = help[entry, "type"] == "TEXT" ? toupper(help[entry, "name"]) : help[entry, "type"]
    if (type in LEFT_TO_SHELL) {
        print LEFT_TO_SHELL[type]
        return
    }
    print "words"
    text = help[entry, "text"]
    gsub(/ \([^)]*\)/, "", text)
    if (type == "JOB" && path ~ /^ (report|check|list)/) print_names("job", "list --json --limit 500")
    else if (type == "JOB" && path != " create") print_names("job", "list --json --state running")
    else if (type == "STEP" && job != "") print_names("step", "ps --json -- " shell_word(job))
    else if (type ~ /^[a-z|]+$/ && gsub(/[|]|$/, "\n", type)) printf "%s", type
    else if (text ~ /^([a-z-]+, )*[a-z-]+ or [a-z-]+$/ && gsub(/, | or /, "\n", text)) print text
}

function print_entries(kind,    i, name) {
    print "words"
    for (i = 1; i <= help["count"]; i++) {
        name = help[i, "name"]
        sub(/.*,/, "", name)
        if (help[i, "kind"] == kind) print name "\t" help[i, "text"]
    }
}

function note_value(entry, value,    name) {
    name = help[entry, "name"]
    if (value ~ /^~\//) value = ENVIRON["HOME"] substr(value, 2)
    if (name ~ /^--(config|records|user)$/) common = common " " name " " shell_word(value)
    if (toupper(name) ~ /^(--)?JOB$/) job = value
}

BEGIN {
    split("FILE files DIR directories COMMAND programs USER users SIG signals PID pids PIDS pids", pairs, " ")
    for (i = 1; i in pairs; i += 2) LEFT_TO_SHELL[pairs[i]] = pairs[i + 1]

    read_help("", help)
    for (i = 1; i < ARGC - 1; i++) {
        word = ARGV[i]
        if (awaited) {
            note_value(awaited, word)
            awaited = 0
        } else if (word == "--" && !past_options) {
            past_options = 1
        } else if (word ~ /^-/ && !past_options) {
            equals = index(word, "=")
            entry = find("option", equals ? substr(word, 1, equals - 1) : word)
            if (equals) note_value(entry, substr(word, equals + 1))
            else if (help[entry, "type"] != "") awaited = entry
        } else if (!given && word ~ /^[a-z-]+$/ && find("command", word)) {
            read_help(path = path " " word, help)
        } else if (help[entry = positional(++given), "name"] == "COMMAND") {
            print "files"
            exit
        } else {
            note_value(entry, word)
        }
    }

    word = ARGV[ARGC - 1]
    if (awaited) print_values(awaited)
    else if (word ~ /^--.*=/ && !past_options) print_values(find("option", substr(word, 1, index(word, "=") - 1)))
    else if (word ~ /^-/ && !past_options) print_entries("option")
    else if (positional(given + 1)) print_values(positional(given + 1))
    else print_entries(!given && help["usage"] ~ /SUBCOMMAND/ ? "command" : "option")
    exit
}
