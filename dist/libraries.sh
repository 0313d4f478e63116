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

build_missing_libraries() (
    mkdir -p "$CACHE"
    exec 9>"$CACHE/lock"
    flock -n 9 || { say "waiting for another build that is filling $CACHE" && flock 9; }
    local name prefix updated=
    for name in "${TOOLCHAIN[@]}" "${LIBRARIES[@]}"; do
        prefix=${PREFIXES[$name]}
        [[ -e $prefix/version ]] && continue
        [[ $updated ]] || debian_update
        updated=yes
        say "building $name"
        logged "$prefix.log" dist/build-library.sh "$name" "$prefix" "${PREFIXES[linux]}" \
            "${PREFIXES[musl]}" || die "$name did not build; the whole log is $prefix.log"
    done
)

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
    local name settings versions=() missing=
    [[ $CACHE =~ ^[[:alnum:]/._@+-]+$ ]] ||
        die "libraries cannot be built in '$CACHE'; set ULTARI_BUILD_CACHE to a path" \
            "without spaces or punctuation"
    for name in "${TOOLCHAIN[@]}" "${LIBRARIES[@]}"; do
        PREFIXES[$name]=$(library_prefix "$name")
        versions+=("${PREFIXES[$name]}/version")
        [[ -e ${PREFIXES[$name]}/version ]] || missing=yes
    done
    if [[ $missing ]]; then
        need_packages build libraries
        build_missing_libraries
    fi

    mkdir -p build
    cat "${versions[@]}" >build/libraries.txt
    settings=$(make_settings && sed 's/^/# /' build/libraries.txt)
    [[ -e build/libraries.mk && $settings == "$(<build/libraries.mk)" ]] ||
        echo "$settings" >build/libraries.mk
}
