#!/bin/bash
# Writes build/bwrap, a static bubblewrap. It needs none of Ultari's own source.
cd "$(dirname "$0")/.." || exit
. dist/common.sh
. dist/packages.sh
. dist/libraries.sh

need_sources libcap
need_recipes linux
need_recipes musl
need_recipes libcap bubblewrap
mkdir -p build
"${PREFIXES[musl]}/bin/musl-gcc" -static-pie -s -o build/bwrap \
    -Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections \
    "${PREFIXES[bubblewrap]}/lib/libbubblewrap.a" "${PREFIXES[libcap]}/lib/libcap.a"
