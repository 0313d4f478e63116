# shellcheck shell=bash disable=SC2034
# The kernel's headers: the host's may predate the Landlock and seccomp features in use.
package=linux-libc-dev
minimum=6.12
spdx='GPL-2.0-only WITH Linux-syscall-note'
licences=(usr/share/doc/linux-libc-dev/copyright)

fetch() {
    debian_binary "$1"
}

build() {
    cp -RL usr/include/{linux,asm-generic,"$ARCH-linux-gnu/asm"} "$PREFIX/include"
}
