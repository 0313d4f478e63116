# shellcheck shell=bash disable=SC2034,SC2154 # build-library.sh sets the version
# An archive with main() in it. dist/build-bwrap.sh links it, so it has the current musl and libcap.
package=bubblewrap
minimum=0.11.0
spdx=LGPL-2.1-or-later
licences=(COPYING COPYING.LIB debian/copyright)

build() {
    echo "#define PACKAGE_STRING \"bubblewrap ${version%%-*}\"" >config.h
    CFLAGS+=" -D_GNU_SOURCE -include limits.h -I$SOURCES/libcap/src/libcap/include"
    compile_archive bubblewrap ./*.c
}
