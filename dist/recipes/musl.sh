# shellcheck shell=bash disable=SC2034
# Also gives musl-gcc, which with Debian's patches can link a static PIE.
package=musl
minimum=1.2.5-3
spdx=MIT
licences=(COPYRIGHT debian/copyright)

build() {
    CC=gcc LDFLAGS='' ./configure --prefix="$PREFIX" --disable-shared --enable-wrapper=gcc
    make install
}
