#!/bin/sh
# The package's postinst, prerm and postrm.
#
# Runs are ended by signals, and not by `squall halt`: a halt covers only one state folder, and
# would outlast the package.
set -e

program=/usr/bin/squall
# How the kernel names a program whose file was removed or replaced.
old_program="$program (deleted)"
state=/var/lib/squall

# The processes that run the file $1 and have the role $2. Those of a container or a chroot are
# not this package's.
processes() {
    folders=$(find /proc/[0-9]*/exe -lname "$1" -printf '%h\n' 2>/dev/null) || true
    for folder in $folders; do
        [ "$(stat -Lc %d:%i "$folder/root" 2>/dev/null)" = "$(stat -c %d:%i /)" ] || continue
        [ "$(role "$folder" "$1" 2>/dev/null)" != "$2" ] || echo "${folder#/proc/}"
    done
}

# A helper ends by itself, once it has cleaned up. A server passes a signal on to its runs, and a
# second one would cut their rollbacks short.
role() {
    parent=$(sed -n 's/^PPid:\t//p' "$1/status")
    case $(cut -z -d '' -f 2 "$1/cmdline" | tr -d '\0') in
    agent) echo agent ;;
    warden | keeper | scout | load-worker) echo helper ;;
    *) [ "$(readlink "/proc/$parent/exe")" = "$2" ] && echo helper || echo controller ;;
    esac
}

# Gives the processes of the file $1 and the role $2 half a minute to exit.
await() {
    deadline=$(($(date +%s) + 30))
    while pids=$(processes "$1" "$2") && [ -n "$pids" ]; do
        if [ "$(date +%s)" -ge "$deadline" ]; then
            echo "squall: still running: $(echo "$pids" | xargs)" >&2
            return
        fi
        sleep 0.2
    done
}

terminate() {
    for pid in $(processes "$1" "$2"); do
        kill -TERM "$pid" 2>/dev/null || true
    done
    await "$1" "$2"
}

# Controllers go first, as they need their agents to settle a rollback.
end_all() {
    terminate "$1" controller
    terminate "$1" agent
    await "$1" helper
}

units() {
    [ -d /run/systemd/system ] || return 0
    deb-systemd-invoke "$@" >/dev/null || true
}

reload_units() {
    [ -d /run/systemd/system ] || return 0
    systemctl --system daemon-reload >/dev/null || true
}

# While something is left of a fault, the program that can undo it stays.
recover() {
    [ -n "$(ls -A "$state/journal" 2>/dev/null)" ] || return 0
    SQUALL_STATE_DIR=$state squall recover --local && return
    echo "squall: undo that and try again, or give it up by emptying $state/journal" >&2
    return 1
}

# The processes of this system are not those of another root.
[ -z "${DPKG_ROOT:-}" ] || exit 0

case $DPKG_MAINTSCRIPT_NAME:$1 in
postinst:configure)
    reload_units
    if [ -n "${2:-}" ]; then
        # In end_all's order. A run that lost its agent would start an old one in the unit's place.
        units try-restart squall-serve.service
        terminate "$old_program" controller
        units try-restart squall-agent.service
    fi
    end_all "$old_program"
    ;;
prerm:remove)
    terminate "$program" controller
    units stop squall-agent.service squall-serve.service squall-nats.service
    terminate "$program" agent
    await "$program" helper
    recover
    ;;
postrm:remove)
    # For what was started since prerm.
    end_all "$old_program"
    reload_units
    ;;
postrm:purge)
    rm -f /etc/systemd/system/multi-user.target.wants/squall-agent.service \
        /etc/systemd/system/multi-user.target.wants/squall-serve.service \
        /etc/systemd/system/multi-user.target.wants/squall-nats.service
    # A mount point is emptied, and stays.
    rm -rf --one-file-system "$state" || true
    ;;
esac
