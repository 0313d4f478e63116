# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# What every build script starts with. They all run from the root of the checkout.

set -euo pipefail
shopt -s inherit_errexit

CACHE=$(realpath -m "${ULTARI_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ultari-build}")
JOBS=${JOBS:-$(nproc)}

say() {
    echo "build.sh: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# Runs a command with its output in the file $1, and shows the end of that if it fails.
logged() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 && return
    tail -n 30 "$log" >&2
    return 1
}

# A bundle is a checkout that has every library's source beside it.
is_bundle() {
    [[ -d sources/musl ]]
}
