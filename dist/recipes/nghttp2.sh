# shellcheck shell=bash disable=SC2034,SC2154 # build-library.sh sets the version
package=nghttp2
minimum=1.64.0
spdx=MIT
licences=(COPYING debian/copyright)

build() {
    local number
    local release=${version%%-*}
    IFS=. read -ra number <<<"$release"
    sed -e "s/@PACKAGE_VERSION@/$release/" \
        -e "s/@PACKAGE_VERSION_NUM@/$(printf '0x%02x%02x%02x' "${number[@]}")/" \
        lib/includes/nghttp2/nghttp2ver.h.in >lib/includes/nghttp2/nghttp2ver.h
    CFLAGS+=" -Ilib/includes -DBUILDING_NGHTTP2"
    CFLAGS+=$(printf ' -DHAVE_%s' ARPA_INET_H NETINET_IN_H CLOCK_GETTIME DECL_CLOCK_MONOTONIC)
    compile_archive nghttp2 lib/*.c
    mkdir "$PREFIX/include/nghttp2"
    cp lib/includes/nghttp2/*.h "$PREFIX/include/nghttp2"
}
