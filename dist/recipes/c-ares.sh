# shellcheck shell=bash disable=SC2034
package=c-ares
minimum=1.34.5
spdx=MIT
licences=(LICENSE.md debian/copyright)

build() {
    ./configure --disable-shared --disable-tests --disable-cares-threads \
        --disable-dependency-tracking
    make -C src/lib
    cp src/lib/.libs/libcares.a "$PREFIX/lib"
    cp include/*.h "$PREFIX/include"
}
