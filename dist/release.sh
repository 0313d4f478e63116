# shellcheck shell=bash
# Makes what is shipped. Nothing in it depends on the path, user, umask, locale or time of a build.

. dist/cross.sh
. dist/notices.sh

NAME=ultari-$(<dist/VERSION)
BWRAP_RECIPES=(bubblewrap libcap)

start_release() {
    umask 022
    export LC_ALL=C TZ=UTC
    # An archive from git or from `bundle` has the commit's time on every file.
    if [[ -z ${SOURCE_DATE_EPOCH:-} && -e .git ]]; then
        SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
    fi
    SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(stat -c %Y dist/VERSION)}
    need_sources "${TOOLCHAIN[@]}" "${LIBRARIES[@]}" "${BWRAP_RECIPES[@]}"
}

# Writes the gzipped archive $1 of what the rest of the arguments tell tar.
pack() {
    local archive=$1
    shift
    tar --create --format=gnu --sort=name --mtime="@$SOURCE_DATE_EPOCH" --owner=root:0 \
        --group=root:0 --mode=u+rw,go=rX,a-st --hard-dereference "$@" | gzip -n >"$archive.new"
    mv "$archive.new" "$archive"
}

# Writes the archive $1, whose one folder $2 holds the files named on standard input and the
# sources of the recipes $3...
pack_with_sources() {
    local archive=$1 top=$2
    shift 2
    pack "$archive" --transform "s,^\./,sources/,S" --transform "s,^,$top/,S" \
        --null --files-from - -C "$SOURCES" "${@/#/./}"
}

# What is the same on every architecture.
stage_share() {
    local share=$1 doc=$1/doc/ultari
    run_make build/release/ultari build/release/manual
    mkdir -p "$share"/{man/man1,ultari,systemd/user} "$doc"
    build/release/manual "$share/man/man1" "$(date -d "@$SOURCE_DATE_EPOCH" +%F)"
    mkdir -p "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
    build/release/ultari completions bash >"$share/bash-completion/completions/ultari"
    build/release/ultari completions zsh >"$share/zsh/site-functions/_ultari"
    build/release/ultari completions fish >"$share/fish/vendor_completions.d/ultari.fish"
    cp -R dist/files/{ultari.apparmor,kubernetes} "$share/ultari"
    cp dist/files/ultari.service "$share/systemd/user"
    cp -R LICENSE ./*.md docs examples "$doc"
    copy_licences "$doc/licences"
    cp dist/files/SOURCE.md "$doc/licences/bubblewrap"
    printf '%s\0' dist/{build-bwrap,build-library,common,debian,libraries,packages}.sh \
        dist/{recipe,sources}.sh dist/recipes/{bubblewrap,libcap,linux,musl}.sh LICENSE |
        pack_with_sources "$doc/licences/bubblewrap/bwrap-source.tar.gz" bwrap-source \
            "${BWRAP_RECIPES[@]}" "${TOOLCHAIN[@]}"
}

stage_programs() {
    local tree=$1
    run_make build/release/ultari
    dist/build-bwrap.sh
    install -D build/release/ultari "$tree/bin/ultari"
    install -D build/bwrap "$tree/libexec/ultari/bwrap"
    print_sbom "$tree" >"$tree/share/doc/ultari/sbom.cdx.json"
}

# Lays out build/stage/$NAME-ARCH, for each architecture named, as it is installed.
stage() {
    local arch tree
    rm -rf build/stage
    stage_share build/stage/share
    for arch; do
        tree=$PWD/build/stage/$NAME-$arch
        install -D dist/install.sh "$tree/install"
        cp -R build/stage/share "$tree"
        for_architecture "$arch" stage_programs "$tree"
    done
}

# Moves files to where Debian has them, and prints their checksums.
debianise() (
    cd "$1" || exit
    mkdir usr/lib
    mv usr/share/systemd usr/lib
    mv usr/share/zsh/{site-functions,vendor-completions}
    cp usr/share/doc/ultari/{LICENSE,copyright}
    gzip -n usr/share/man/man1/*
    find usr -type f -print0 | sort -z | xargs -0 md5sum
)

# With ar and tar, as a bundle's host may have no dpkg.
write_deb() {
    local tree=build/stage/$NAME-$1 work=build/stage/deb-$1 version size
    local -A names=([x86_64]=amd64 [aarch64]=arm64)
    version=$(<dist/VERSION)
    mkdir -p "$work"/{control,data/usr}
    cp -R "$tree"/{bin,libexec,share} "$work/data/usr"
    debianise "$work/data" >"$work/control/md5sums"
    size=$(find "$work/data" -type f -printf '%s\n' |
        awk '{ k += int($1 / 1024) + 1 } END { print k }')
    sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/${names[$1]}/; s/@SIZE@/$size/" \
        dist/files/control >"$work/control/control"
    install dist/files/{postinst,prerm} "$work/control"
    echo 2.0 >"$work/debian-binary"
    pack "$work/control.tar.gz" -C "$work/control" .
    pack "$work/data.tar.gz" -C "$work/data" .
    ar rcD "build/dist/ultari_${version}_${names[$1]}.deb" \
        "$work"/{debian-binary,control.tar.gz,data.tar.gz}
}

write_checksums() (
    cd build/dist || exit
    sha256sum ultari* >SHA256SUMS
    say "build/dist holds:" SHA256SUMS ultari*
)

run_dist() {
    local arch tree executables=()
    (($#)) || set -- "${ARCHITECTURES[@]}"
    for arch; do
        [[ " ${ARCHITECTURES[*]} " == *" $arch "* ]] ||
            die "there is no architecture '$arch'; choose from: ${ARCHITECTURES[*]}"
    done
    start_release
    stage "$@"
    rm -rf build/dist
    mkdir build/dist
    for arch; do
        tree=$NAME-$arch
        cp "build/stage/$tree/bin/ultari" "build/dist/$tree"
        cp "build/stage/$tree/share/doc/ultari/sbom.cdx.json" "build/dist/$tree.cdx.json"
        pack "build/dist/$tree.tar.gz" -C build/stage "$tree"
        write_deb "$arch"
        executables+=("$arch=build/dist/$tree")
    done
    SOURCE_DATE_EPOCH=$SOURCE_DATE_EPOCH dist/write-image.sh "build/dist/$NAME.oci.tar" \
        "${executables[@]}"
    write_checksums
}

run_bundle() {
    [[ -e .git ]] || die "a bundle is made from a git checkout, and this is none"
    start_release
    mkdir -p build/dist
    git ls-files -z | pack_with_sources "build/dist/$NAME-bundle.tar.gz" "$NAME" \
        "${TOOLCHAIN[@]}" "${LIBRARIES[@]}" "${BWRAP_RECIPES[@]}"
    write_checksums
}

run_install() {
    [[ -z ${SUDO_USER:-} || -O . ]] ||
        die "root would build everything again; run './build.sh install --prefix /usr/local'" \
            "without sudo, and it uses sudo for the copy alone"
    start_release
    stage "$ARCH"
    run_installer "build/stage/$NAME-$ARCH/install" "$@"
}

# A relative prefix starts where build.sh was called.
run_installer() {
    local script=$PWD/$1
    cd "$CALLED_FROM" || exit
    exec "$script" "${@:2}"
}
