# shellcheck shell=bash
# Keeps the libraries built, in a cache that all checkouts share. Each lives in a folder named by
# a hash of its recipe, so a changed recipe rebuilds that library alone.

. dist/sources.sh

# The rest are compiled against these two.
TOOLCHAIN=(linux musl)
LIBRARIES=(libyaml yyjson bearssl c-ares openssl sqlite lua zlib zstd libarchive nghttp2)
declare -A PREFIXES

# bash prints the functions back without comments or layout, so those cost no rebuild.
recipe_text() (
    load_recipe "$1"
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

# One that was built from another version than the source at hand counts as unbuilt.
unbuilt() {
    local name built source
    for name; do
        built=${PREFIXES[$name]}/version source=$SOURCES/$name/version
        [[ -e $built && (! -e $source || $(<"$built") == "$(<"$source")") ]] || echo "$name"
    done
}

lock_cache() {
    mkdir -p "$CACHE"
    exec 9>"$CACHE/lock"
    flock -n 9 || { say "waiting for another build that is filling $CACHE" && flock 9; }
}

# Several at once, because configuring one, or compiling SQLite, keeps only one core busy.
build_missing() (
    local name missing started=0
    lock_cache
    mapfile -t missing < <(unbuilt "$@")
    fetch_missing_sources "${missing[@]}"
    for name in "${missing[@]}"; do
        ((started++ < JOBS)) || wait -n || break
        build_library "$name" &
    done
    wait
    [[ -z $(unbuilt "$@") ]]
)

need_sources() (
    local name
    for name; do
        has_source "$name" && continue
        need_packages build libraries
        lock_cache
        fetch_missing_sources "$@"
        return
    done
)

# Builds those of the recipes that are not in the cache. None of them may need another.
need_recipes() {
    local name
    [[ $CACHE =~ ^[[:alnum:]/._@+-]+$ ]] ||
        die "libraries cannot be built in '$CACHE'; set ULTARI_BUILD_CACHE to a path" \
            "without spaces or punctuation"
    for name in "${TOOLCHAIN[@]}" "$@"; do
        PREFIXES[$name]=${PREFIXES[$name]:-$(library_prefix "$name")}
    done
    [[ $(unbuilt "$@") ]] || return 0
    need_packages build libraries
    build_missing "$@"
}

# Leaves a file alone that would not change, as make or another build.sh may be reading it.
update_file() {
    [[ -e $1 && $2 == "$(<"$1")" ]] || echo "$2" >"$1"
}

make_settings() {
    local name
    echo "ARCH := $ARCH"
    # A compiler that we have never met may have new warnings.
    is_bundle || echo "WERROR := -Werror"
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
    need_recipes linux
    need_recipes musl
    need_recipes "${LIBRARIES[@]}"
    for name in "${TOOLCHAIN[@]}" "${LIBRARIES[@]}"; do
        versions+=("${PREFIXES[$name]}/version")
    done
    mkdir -p build
    update_file build/libraries.txt "$(cat "${versions[@]}")"
    update_file build/libraries.mk "$(make_settings && sed 's/^/# /' build/libraries.txt)"
}
