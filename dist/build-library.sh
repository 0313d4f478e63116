#!/bin/bash
# usage: dist/build-library.sh NAME PREFIX LINUX_PREFIX MUSL_PREFIX
# Builds one recipe from a copy of its source. PREFIX/version is written last and marks it complete.
. dist/common.sh
. dist/sources.sh
load_recipe "$1"
read -r _ version <"$SOURCES/$1/version"

PREFIX=$2
rm -rf "$PREFIX"
mkdir -p "$PREFIX"/{include,lib}
cp -R --preserve=mode,timestamps "$SOURCES/$1/src" "$PREFIX/work"
cd "$PREFIX/work"

# The locale would order globs, and so archives and the executable.
export LC_ALL=C SOURCE_DATE_EPOCH=0
export PATH=$4/bin:$PATH C_INCLUDE_PATH=$3/include MAKEFLAGS=-j$JOBS
export CC=musl-gcc CFLAGS=$LIBRARY_CFLAGS CPPFLAGS='' LDFLAGS=-static-pie
if [[ $ARCH != "$(uname -m)" ]]; then
    export host_alias=$ARCH-linux-musl build_alias=$MACHTYPE REALGCC=$ARCH-linux-gnu-gcc
    # Once musl-gcc exists, a plain gcc is for tools that run during the build.
    if [[ $1 != musl ]]; then
        mkdir host-tools
        ln -s "$(command -v cc)" host-tools/gcc
        PATH=$PWD/host-tools:$PATH
    fi
fi
build

cd "$PREFIX"
rm -rf work
echo "$package $version" >version
