# shellcheck shell=bash disable=SC2034
package=zlib
minimum=1:1.3.dfsg+really1.3.1
spdx=Zlib
licences=(LICENSE debian/copyright)

build() {
    ./configure --static
    make libz.a
    cp libz.a "$PREFIX/lib"
    cp zlib.h zconf.h "$PREFIX/include"
}
