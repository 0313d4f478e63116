# shellcheck shell=bash disable=SC2034
package=bearssl
minimum=0.6
spdx=MIT
licences=(LICENSE.txt debian/copyright)

build() {
    CFLAGS+=" -Iinc -Isrc"
    compile_archive bearssl src/*.c src/*/*.c
    cp inc/*.h "$PREFIX/include"
}
