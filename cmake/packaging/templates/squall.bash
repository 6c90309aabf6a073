# Completion of squall for bash.
# shellcheck shell=bash

# The words that may follow, for a context such as "run", "net.delay" or "net.delay --direction".
_squall_words() {
    case $1 in
    #@CASES@
    esac
}

_squall() {
    local current=$2 previous=$3 command='' operand='' word words i
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == -- ]]; then
            return
        elif [[ -z $command && " $(_squall_words commands) " == *" $word "* ]]; then
            command=$word
        elif [[ " $(_squall_words "$command operands") " == *" $word "* ]]; then
            operand=$word
        fi
    done
    # Bash splits --flag=value into three words.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}

    if [[ $current == -* ]]; then
        words="--help $(_squall_words "${command:-squall}") $(_squall_words "$operand")"
    elif [[ " $(_squall_words valued) " == *" $previous "* ]]; then
        words="$(_squall_words "$command $previous") $(_squall_words "$operand $previous")"
    elif [[ -z $command ]]; then
        words=$(_squall_words commands)
    elif [[ -z $operand ]]; then
        words=$(_squall_words "$command operands")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _squall squall
