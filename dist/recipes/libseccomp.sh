# shellcheck shell=bash disable=SC2034
package=libseccomp
minimum=2.6.0

build() {
    ./configure --disable-shared --disable-dependency-tracking
    make -C src libseccomp.la
    cp src/.libs/libseccomp.a "$PREFIX/lib"
    cp include/seccomp{,-syscalls}.h "$PREFIX/include"
}
