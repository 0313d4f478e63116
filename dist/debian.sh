# shellcheck shell=bash
# Downloads Debian packages into the cache with an apt state of our own, so it needs no root and
# leaves the host's sources alone. apt checks each file against the signed archive index.

DEBIAN_SUITE=trixie
DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

private_apt() {
    local tool=$1 state=$CACHE/apt
    shift
    "$tool" -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::Etc::Preferences=/dev/null -o Dir::Etc::PreferencesParts=/dev/null \
        -o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null \
        -o "Dir::Cache=$state/cache" -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3 \
        -o Acquire::Languages=none -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false "$@"
}

host_release() {
    sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# Prints the host's mirror for the archive labelled $1. Labels are unknown until the host's first
# `apt-get update`; till then, the source for this Debian release with suffix $2 stands in.
# shellcheck disable=SC2016 # apt expands the fields
host_mirror() {
    local release
    release=$(host_release)
    {
        apt-get indextargets --format '$(REPO_URI)' "Label: $1"
        if grep -qx ID=debian /etc/os-release; then
            apt-get indextargets --no-release-info --format '$(REPO_URI)' \
                "Release: $release$2" "Component: main"
        fi
    } | sed -n '1s,/$,,p'
}

main_mirror() {
    local main=${DEBIAN_MIRROR:-$(host_mirror Debian '')}
    [[ $main ]] || die "apt knows no Debian mirror; set DEBIAN_MIRROR to the URL of one"
    echo "$main"
}

debian_sources_list() {
    local main
    main=$(main_mirror) || exit
    local security=${DEBIAN_SECURITY_MIRROR:-}
    [[ $security || ${DEBIAN_MIRROR:-} ]] || security=$(host_mirror Debian-Security -security)
    security=${security:-${main%/}-security}
    for type in deb deb-src; do
        echo "$type [signed-by=$DEBIAN_KEYRING] $main $DEBIAN_SUITE main"
        echo "$type [signed-by=$DEBIAN_KEYRING] $security $DEBIAN_SUITE-security main"
    done
}

# For the libraries' sources or, if $1 names a suite, for its binary packages alone.
debian_update() {
    local main
    mkdir -p "$CACHE"/apt/{lists/partial,cache/archives/partial}
    if (($#)); then
        main=$(main_mirror) || exit
        echo "deb [signed-by=$DEBIAN_KEYRING] $main $1 main"
    else
        debian_sources_list
    fi >"$CACHE/apt/sources.list"
    logged "$CACHE/apt/log" private_apt apt-get update --error-on=any ||
        die "cannot read Debian's ${1:-$DEBIAN_SUITE} index; check the network, or set DEBIAN_MIRROR" \
            "and DEBIAN_SECURITY_MIRROR"
}

# Unpacks source package $1, with Debian's patches, into ./src and prints its version.
debian_source() {
    private_apt apt-get source --download-only --only-source "$1" >&2
    dpkg-source --no-check -x ./*.dsc src >&2
    dpkg-parsechangelog -l src/debian/changelog -S Version
}

# Unpacks binary package $1 into ./src and prints its version.
debian_binary() {
    private_apt apt-get download "$1" >&2
    dpkg-deb -x ./*.deb src >&2
    dpkg-deb -f ./*.deb Version
}

# Unpacks packages $2... into the new folder $1. They are of the host's own release, whose libraries
# they are linked against. It leaves the caller in a folder that is gone.
unpack_host_packages() {
    local package CACHE=$1.new
    umask 022
    rm -rf "$CACHE"
    debian_update "$(host_release)"
    cd "$CACHE" || exit
    private_apt apt-get download "${@:2}"
    for package in ./*.deb; do
        dpkg-deb -x "$package" root
    done
    mv root "$1"
    rm -rf "$CACHE"
}
