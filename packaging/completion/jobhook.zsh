#compdef jobhook

local -a lines described
local line program=${(Q)words[1]} typed=$words[CURRENT]

# A quote that is still open would survive the (Q) flag.
[[ -z $compstate[quote] ]] || typed=$PREFIX
lines=("${(@f)$(JOBHOOK=${program/#\~\//$HOME/} awk -- '@CANDIDATES@' "${(@Q)words[2,CURRENT-1]}" "${(Q)typed}")}")
compset -P 1 '--[^=]##='

case $lines[1] in
files) _files ;;
directories) _directories ;;
programs) _command_names -e ;;
users) _users ;;
signals) _signals ;;
pids) _pids ;;
words)
    for line in "${(@)lines[2,-1]}"; do
        line=${${line//\\/\\\\}//:/\\:}
        described+=("${line/$'\t'/:}")
    done
    _describe jobhook described
    ;;
esac
