# shellcheck shell=bash disable=SC2034
# Decompression only.
package=libzstd
minimum=1.5.7
spdx='BSD-3-Clause OR GPL-2.0-only'
licences=(LICENSE COPYING debian/copyright)

build() {
    CFLAGS+=" -DZSTD_DISABLE_ASM -DZSTD_LEGACY_SUPPORT=0 -DZSTD_TRACE=0"
    compile_archive zstd lib/common/*.c lib/decompress/*.c
    cp lib/{zstd,zstd_errors}.h "$PREFIX/include"
}
