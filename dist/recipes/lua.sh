# shellcheck shell=bash disable=SC2034
# Built as plain POSIX, so it has no dlopen.
package=lua5.4
minimum=5.4.7
spdx=MIT
licences=(debian/copyright)

build() {
    rm src/lua.c src/luac.c
    # Debian's luaconf.h wants this header, for a module path that is never searched here.
    echo '#define DEB_HOST_MULTIARCH ""' >src/lua5.4-deb-multiarch.h
    CFLAGS+=" -DLUA_USE_POSIX"
    compile_archive lua src/*.c
    cp src/{lua,luaconf,lualib,lauxlib,lua5.4-deb-multiarch}.h "$PREFIX/include"
}
