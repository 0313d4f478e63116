# shellcheck shell=bash
# Keeps the libraries built, in a cache that all checkouts share. Each lives in a folder named by
# a hash of its recipe, so a changed recipe rebuilds that library alone.

. dist/debian.sh
. dist/recipe.sh

# The rest are compiled against these two.
TOOLCHAIN=(linux musl)
LIBRARIES=(libyaml yyjson bearssl c-ares openssl sqlite lua zlib zstd libarchive nghttp2)
declare -A PREFIXES

# bash prints the functions back without comments or layout, so those cost no rebuild.
recipe_text() (
    package='' minimum=''
    # shellcheck source=/dev/null
    . "dist/recipes/$1.sh"
    declare -p package minimum ARCH LIBRARY_CFLAGS
    declare -f build
)

library_prefix() {
    local hash
    hash=$(recipe_text "$1" | sha256sum)
    echo "$CACHE/$1-${hash:0:12}"
}

build_library() {
    local prefix=${PREFIXES[$1]}
    say "building $1"
    logged "$prefix.log" dist/build-library.sh "$1" "$prefix" "${PREFIXES[linux]}" \
        "${PREFIXES[musl]}" || die "$1 did not build; the whole log is $prefix.log"
}

unbuilt() {
    local name
    for name; do
        [[ -e ${PREFIXES[$name]}/version ]] || echo "$name"
    done
}

# Several at once, because configuring one, or compiling SQLite, keeps only one core busy.
build_missing_libraries() (
    mkdir -p "$CACHE"
    exec 9>"$CACHE/lock"
    flock -n 9 || { say "waiting for another build that is filling $CACHE" && flock 9; }
    [[ $(unbuilt "${TOOLCHAIN[@]}" "${LIBRARIES[@]}") ]] || exit 0
    debian_update
    local name started=0
    for name in $(unbuilt "${TOOLCHAIN[@]}"); do
        build_library "$name"
    done
    for name in $(unbuilt "${LIBRARIES[@]}"); do
        ((started++ < JOBS)) || wait -n || break
        build_library "$name" &
    done
    wait
    [[ -z $(unbuilt "${LIBRARIES[@]}") ]]
)

# Leaves a file alone that would not change, as make or another build.sh may be reading it.
update_file() {
    [[ -e $1 && $2 == "$(<"$1")" ]] || echo "$2" >"$1"
}

make_settings() {
    local name
    echo "HARDENING := $HARDENING"
    echo "LINUX := ${PREFIXES[linux]}"
    echo "MUSL := ${PREFIXES[musl]}"
    for name in "${LIBRARIES[@]}"; do
        echo "LIBRARIES += ${PREFIXES[$name]}"
    done
}

# Builds what is missing, and tells make where it all is. build/libraries.txt lists the versions.
need_libraries() {
    local name versions=()
    [[ $CACHE =~ ^[[:alnum:]/._@+-]+$ ]] ||
        die "libraries cannot be built in '$CACHE'; set ULTARI_BUILD_CACHE to a path" \
            "without spaces or punctuation"
    for name in "${TOOLCHAIN[@]}" "${LIBRARIES[@]}"; do
        PREFIXES[$name]=$(library_prefix "$name")
        versions+=("${PREFIXES[$name]}/version")
    done
    if [[ $(unbuilt "${!PREFIXES[@]}") ]]; then
        need_packages build libraries
        build_missing_libraries
    fi

    mkdir -p build
    update_file build/libraries.txt "$(cat "${versions[@]}")"
    update_file build/libraries.mk "$(make_settings && sed 's/^/# /' build/libraries.txt)"
}
