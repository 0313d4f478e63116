#!/bin/bash
# usage: dist/fetch-source.sh NAME
# Fetches one recipe's source. The version is written last and marks it complete.
. dist/common.sh
. dist/sources.sh
load_recipe "$1"

rm -rf "${SOURCES:?}/$1"
mkdir -p "$SOURCES/$1/download"
cd "$SOURCES/$1/download"

umask 022
version=$(fetch "$package")
dpkg --compare-versions "$version" ge "$minimum" ||
    die "the mirror has $package $version but $minimum or later is needed; set DEBIAN_MIRROR"

rm -rf src/.pc
mv src ..
cd ..
rm -rf download
echo "$package $version" >version
