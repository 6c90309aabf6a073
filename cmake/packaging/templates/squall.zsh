#compdef squall

# Adds to `reply` what belongs to a context, such as "commands", "run" or "net.delay".
_squall_add() {
    case $1 in
    #@CASES@
    esac
}

_squall_offer() {
    local -a reply
    _squall_add $1
    _describe -t ${1// /-} ${1##* } reply
}

_squall() {
    local curcontext=$curcontext state state_descr line
    local -a reply
    local -A opt_args
    _arguments -C '--help[show the commands]' '--version[show the version]' \
        '1: :{_squall_offer commands}' '*:: :->command' && return
    [[ $state == command ]] || return

    local separator=${words[(i)--]}
    if [[ $words[1] == inject ]] && ((CURRENT > separator)); then
        shift $separator words
        ((CURRENT -= separator))
        _normal
        return
    fi
    _squall_add $words[1]
    [[ $words[1] == inject ]] && _squall_add ${${(M)words:#[a-z]*.*}[1]}
    _arguments '--help[show the flags]' $reply
}

_squall "$@"
