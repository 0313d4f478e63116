# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# Keeps each recipe's source, unpacked and patched, in $SOURCES/NAME/src. Every architecture, the
# licences and the bundle come from that one copy. A bundle brings its own, and fetches nothing.

. dist/debian.sh
. dist/recipe.sh

SOURCES=$CACHE/sources
! is_bundle || SOURCES=$(realpath sources)

# A recipe may replace `fetch`, so call this in a subshell.
load_recipe() {
    package='' minimum='' spdx='' licences=()
    # shellcheck source=/dev/null
    . "dist/recipes/$1.sh"
}

# Prints "PACKAGE VERSION", or nothing if the source has not been fetched.
source_version() {
    [[ ! -e $SOURCES/$1/version ]] || echo "$(<"$SOURCES/$1/version")"
}

has_source() (
    local version
    version=$(source_version "$1")
    load_recipe "$1"
    [[ $version == "$package "* ]] &&
        { is_bundle || dpkg --compare-versions "${version#* }" ge "$minimum"; }
)

# The caller holds the cache's lock.
fetch_missing_sources() {
    local name missing=()
    for name; do
        has_source "$name" || missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    ! is_bundle || die "this bundle lacks the source of: ${missing[*]}; unpack it again"
    debian_update
    mkdir -p "$SOURCES"
    say "fetching the source of: ${missing[*]}"
    for name in "${missing[@]}"; do
        logged "$SOURCES/$name.log" dist/fetch-source.sh "$name" ||
            die "cannot fetch $name; check the network, or set DEBIAN_MIRROR"
    done
}
