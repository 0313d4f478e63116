# shellcheck shell=bash disable=SC2034 # the variables are for the scripts that source this
# What a recipe in dist/recipes may use. A recipe sets `package` (Debian's name), `minimum`
# (the oldest Debian version that will do), `spdx` (its licence) and `licences` (the files of the
# source that must be shipped with it). It defines `build`, which runs in the unpacked source with
# CC, CFLAGS, LDFLAGS and `version` set, and fills $PREFIX/include and $PREFIX/lib. That may use
# no program of Debian's own, and what CC builds may not run on this host.

ARCH=${ULTARI_BUILD_ARCH:-$(uname -m)}
HARDENING="-fPIE -fstack-protector-strong -fstack-clash-protection"
case $ARCH in
x86_64) HARDENING+=" -fcf-protection" ;;
aarch64) HARDENING+=" -mbranch-protection=standard" ;;
esac
LIBRARY_CFLAGS="-O2 $HARDENING -ffunction-sections -fdata-sections"

fetch() {
    debian_source "$1"
}

# Compiles the C files $2... into lib$1.a, for libraries that need no configuring.
compile_archive() {
    local name=$1
    shift
    make -f /dev/null "${@/%.c/.o}"
    ar rcsD "$PREFIX/lib/lib$name.a" "${@/%.c/.o}"
}
