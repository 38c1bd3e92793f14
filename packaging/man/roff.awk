# Turns a page of the manual into a man page. It knows the Markdown that those pages use: headings, paragraphs, lists,
# tables, indented code, and code, bold and links in a line. "<!-- commands -->" stands for the program's --help.
# $PAGE is "NAME SECTION SUMMARY", $VERSION the program's version, and $OUTPUT the file to write.

function put(line) { print line > ENVIRON["OUTPUT"] }

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/~/, "\\(ti", text)
    return text ~ /^\./ ? "\\&" text : text
}

function bold_between(text, mark,    parts, total, i, joined) {
    total = split(text, parts, mark)
    for (i = 1; i <= total; i++) joined = joined (i % 2 ? parts[i] : "\\fB" parts[i] "\\fR")
    return joined
}

function inline(text,    link, target) {
    while (match(text, /\[[^]]*\]\([^)]*\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 2)
        target = substr(link, index(link, "](") + 2)
        link = substr(link, 1, index(link, "](") - 1)
        sub(/#.*/, "", target)
        if (target ~ /^(annotations|settings)\.md$/)
            link = link " (see " (target ~ /^a/ ? "`jobhook-annotations`(7)" : "`jobhook-settings`(5)") ")"
        else if (target ~ /^[a-z-]+\.md$/) link = link " (docs/" target ")"
        text = substr(text, 1, RSTART - 1) link substr(text, RSTART + RLENGTH)
    }
    return bold_between(bold_between(escaped(text), "`"), "[*][*]")
}

# Ends the block before, and starts one of this kind unless it is already open.
function block(kind) {
    if (kind == open) return
    if (open == "code") put(".fi\n.RE")
    if (section == "" && kind == "code") put(".SH " (section = "SYNOPSIS"))
    if (section ~ /^(SYNOPSIS)?$/ && kind == "text") put(".SH " (section = "DESCRIPTION"))
    if (kind == "text") put(".PP")
    if (kind == "code") put(".PP\n.RS 2\n.nf")
    open = kind
}

function put_entry(help, i,    name) {
    name = help[i, "name"]
    sub(/,/, ", ", name)
    if (help[i, "kind"] == "positional") name = "\\fI" escaped(toupper(name)) "\\fR"
    else name = "\\fB" escaped(name) "\\fR" (help[i, "type"] == "" ? "" : " \\fI" escaped(help[i, "type"]) "\\fR")
    put(".TP\n" name "\n" inline(help[i, "text"]))
}

function put_command(path,    help, i) {
    read_help(path, help)
    put(".SS \"" escaped(help["usage"]) "\"\n" inline(help["summary"]) ".")
    for (i = 1; i <= help["count"]; i++)
        if (help[i, "kind"] != "command" && !(help[i, "name"] in common)) put_entry(help, i)
    for (i = 1; i <= help["count"]; i++)
        if (help[i, "kind"] == "command") put_command(path " " help[i, "name"])
}

function put_commands(    help, i) {
    read_help("", help)
    if (!help["count"]) {
        print "cannot read the --help of " ENVIRON["JOBHOOK"] > "/dev/stderr"
        exit 1
    }
    for (i = 1; i <= help["count"]; i++) {
        if (help[i, "heading"] != help[i - 1, "heading"]) put(".SH \"" toupper(escaped(help[i, "heading"])) "\"")
        if (help[i, "kind"] == "command") put_command(help[i, "name"])
        else { put_entry(help, i); common[help[i, "name"]] }
    }
}

BEGIN {
    split(summary = ENVIRON["PAGE"], page, " ")
    sub(/^[^ ]+ [^ ]+ /, "", summary)
    put(".TH " toupper(escaped(page[1])) " " page[2] " \"\" \"jobhook " ENVIRON["VERSION"] "\"\n.nh\n.ad l")
    put(".SH NAME\n" escaped(page[1]) " \\- " escaped(summary))
}

/^# / { next }
/^$/ { block(""); next }
/^<!-- commands -->$/ { put_commands(); next }
sub(/^## /, "") { put(".SH \"" (section = toupper(escaped($0))) "\""); next }
sub(/^### /, "") { put(".SS \"" escaped($0) "\""); next }
sub(/^    /, "") { block("code"); put(escaped($0)); next }
sub(/^- /, "") { block("list"); put(".IP \\(bu 2\n" inline($0)); next }
open == "list" { sub(/^ +/, ""); put(inline($0)); next }
/^\|---/ { next }

# A terminal is too narrow for these tables, so each row becomes a tagged paragraph.
/^\|/ {
    columns = split($0, cells, "|") - 1
    if (open != "table") {
        block("table")
        split($0, headings, "|")
        if (columns == 3) put(".TP\n\\fI" escaped(trim(cells[2])) "\\fR\n\\fI" escaped(trim(cells[3])) "\\fR")
        next
    }
    put(".TP\n" inline(trim(cells[2])))
    for (i = 3; i <= columns; i++)
        put((i > 3 ? ".br\n" : "") inline((columns > 3 ? trim(headings[i]) ": " : "") trim(cells[i])))
    next
}

{ block("text"); put(inline($0)) }

END {
    block("")
    put(".SH \"SEE ALSO\"")
    split("jobhook (1),|jobhook-runtime (1),|jobhook_segment (3),|jobhook-settings (5),|jobhook-annotations (7),", all, "|")
    for (i = 1; i in all; i++) if (index(all[i], page[1] " ") != 1) put(".BR " escaped(all[i]))
    put("and the manual, in \\fIshare/doc/jobhook\\fR under the directory that holds \\fIbin/jobhook\\fR.")
}
