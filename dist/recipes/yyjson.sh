# shellcheck shell=bash disable=SC2034
package=yyjson
minimum=0.10.0
spdx=MIT
licences=(LICENSE debian/copyright)

build() {
    CFLAGS+=" -DYYJSON_DISABLE_NON_STANDARD"
    compile_archive yyjson src/yyjson.c
    cp src/yyjson.h "$PREFIX/include"
}
