# shellcheck shell=bash
# bash completion for jobhook. It needs nothing of the bash-completion package.

# Splits the line before the cursor into `words`, without their quotes. COMP_WORDS won't do: it keeps quotes, and
# splits at = and :. Sets `quote` to one that is still open, and `kept` to the part of the last word that readline
# leaves in place.
_jobhook_split() {
    local line=${COMP_LINE:0:COMP_POINT} word='' begun='' i c
    for ((i = 0; i < ${#line}; i++)); do
        c=${line:i:1}
        if [[ $c == \\ && $quote != \' ]]; then
            ((++i)) && word+=${line:i:1}
        elif [[ $c == "$quote" ]]; then
            quote='' kept=$before_quote
        elif [[ $quote ]]; then
            word+=$c
        elif [[ $c == [\'\"] ]]; then
            quote=$c before_quote=$kept kept=$word
        elif [[ $c == [[:space:]] ]]; then
            [[ -z $begun ]] || words+=("$word")
            word='' kept='' begun=''
            continue
        else
            word+=$c
            [[ $c != [=:] || $COMP_WORDBREAKS != *"$c"* ]] || kept=$word
        fi
        begun=yes
    done
    words+=("$word")
}

# Offers a word. A job's name is any text, so it is quoted, and never goes through `compgen -W`, which expands it.
_jobhook_offer() {
    local rest=${1:${#kept}} c
    case $quote in
    \') rest=${rest//\'/\'\\\'\'} ;;
    \") for c in \\ \" \$ \`; do rest=${rest//"$c"/\\"$c"}; done && rest=${rest//!/\"\\!\"} ;;
    *) printf -v rest %q "$rest" ;;
    esac
    COMPREPLY+=("$rest")
}

_jobhook() {
    local words=() quote='' kept='' before_quote='' lines=() flag='' word line
    _jobhook_split
    word=${words[-1]}
    [[ $word != --*=* ]] || flag=${word%%=*}= word=${word#*=}
    mapfile -t lines < <(JOBHOOK=${words[0]/#\~\//$HOME/} awk -- '@CANDIDATES@' "${words[@]:1}")
    COMPREPLY=()
    case ${lines[0]-} in
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
    programs) compopt -o filenames && mapfile -t COMPREPLY < <(compgen -c -- "$word") ;;
    users) mapfile -t COMPREPLY < <(compgen -u -- "$word") ;;
    signals) mapfile -t COMPREPLY < <(compgen -A signal -- "SIG${word#SIG}") &&
        { [[ $word == SIG* ]] || COMPREPLY=("${COMPREPLY[@]#SIG}"); } ;;
    pids) mapfile -t COMPREPLY < <(cd /proc && compgen -d -X '*[!0-9]*' -- "$word") ;;
    words)
        for line in "${lines[@]:1}"; do
            [[ $line != "$word"* ]] || _jobhook_offer "$flag${line%%$'\t'*}"
        done
        ;;
    esac
    return 0
}

complete -F _jobhook jobhook
