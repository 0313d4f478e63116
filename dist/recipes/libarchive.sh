# shellcheck shell=bash disable=SC2034
# The tar reader alone. Its gzip filter checks no CRC, so zlib and zstd are used directly.
package=libarchive
minimum=3.7.4
spdx=BSD-2-Clause
licences=(COPYING debian/copyright)

build() {
    local without=(zlib bz2lib libb2 iconv lz4 zstd lzma cng openssl xml2 expat)
    ./configure --disable-{shared,acl,xattr,bsdtar,bsdcat,bsdcpio,bsdunzip,dependency-tracking} \
        "${without[@]/#/--without-}"
    CFLAGS+=" -DHAVE_CONFIG_H -I."
    compile_archive archive libarchive/archive_{acl,check_magic,entry,entry_sparse,entry_xattr}.c \
        libarchive/archive_{random,read,read_support_format_tar,string,string_sprintf}.c \
        libarchive/archive_{util,virtual}.c
    cp libarchive/archive{,_entry}.h "$PREFIX/include"
}
