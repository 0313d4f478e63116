# shellcheck shell=bash disable=SC2034
# For bubblewrap alone.
package=libcap2
minimum=1:2.75
spdx='BSD-3-Clause OR GPL-2.0-only'
licences=(License debian/copyright)

build() {
    make -C libcap CC="$CC" COPTS="$CFLAGS" BUILD_CC=cc BUILD_CFLAGS='' USE_GPERF=no libcap.a
    cp libcap/libcap.a "$PREFIX/lib"
}
