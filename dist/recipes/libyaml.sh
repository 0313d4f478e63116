# shellcheck shell=bash disable=SC2034,SC2154 # build-library.sh sets the version
package=libyaml
minimum=0.2.5
spdx=MIT
licences=(License debian/copyright)

build() {
    local major minor patch
    IFS=.- read -r major minor patch _ <<<"$version"
    CFLAGS+=" -Iinclude -DYAML_VERSION_STRING='\"$major.$minor.$patch\"'"
    CFLAGS+=" -DYAML_VERSION_MAJOR=$major -DYAML_VERSION_MINOR=$minor -DYAML_VERSION_PATCH=$patch"
    compile_archive yaml src/*.c
    cp include/yaml.h "$PREFIX/include"
}
