#!/bin/bash
# usage: dist/build-library.sh NAME PREFIX LINUX_PREFIX MUSL_PREFIX
# Fetches and builds one library. PREFIX/version is written last and marks it complete.
. dist/common.sh
. dist/debian.sh
. dist/recipe.sh
package='' minimum=''
# shellcheck source=/dev/null
. "dist/recipes/$1.sh"

PREFIX=$2
rm -rf "$PREFIX"
mkdir -p "$PREFIX"/{include,lib,work}
cd "$PREFIX/work"

version=$(fetch "$package")
dpkg --compare-versions "$version" ge "$minimum" ||
    die "the mirror has $package $version but $minimum or later is needed; set DEBIAN_MIRROR"

export PATH=$4/bin:$PATH C_INCLUDE_PATH=$3/include MAKEFLAGS=-j$JOBS SOURCE_DATE_EPOCH=0
export CC=musl-gcc CFLAGS=$LIBRARY_CFLAGS CPPFLAGS='' LDFLAGS=-static-pie
cd src
build
find . \( -path ./debian/copyright -o -path './usr/share/doc/*/copyright' \) \
    -exec cp {} "$PREFIX/copyright" \;

cd "$PREFIX"
rm -rf work
echo "$package $version" >version
