#!/bin/sh
# Installs the bin, libexec and share beside this script, or removes what it installed.
set -eu
umask 022

usage="usage: install [--prefix DIR] [--link openshell|openshell-prover|srt]...
       install --uninstall [--prefix DIR]
The prefix is /usr/local for root, and ~/.local for others."
record=share/ultari/installed.txt

say() {
    printf 'install: %s\n' "$*" >&2
}

die() {
    say "$@"
    exit 1
}

parse() {
    prefix=/usr/local links='' uninstall=''
    [ "$(id -u)" = 0 ] || prefix=$HOME/.local
    while [ $# -gt 0 ]; do
        case $1 in
        --uninstall) uninstall=yes ;;
        -h | --help) echo "$usage" && exit ;;
        --prefix=* | --link=*) take "${1%%=*}" "${1#*=}" ;;
        --prefix | --link) take "$1" "${2:-}" && shift ;;
        *) die "there is no option '$1'; see --help" ;;
        esac
        shift
    done
    root=${DESTDIR:-}$prefix
}

take() {
    # shellcheck disable=SC2088 # no shell expands the tilde in --prefix=~/dir
    case $1:$2 in
    *:) die "$1 needs a value; see --help" ;;
    --link:openshell | --link:openshell-prover | --link:srt) links="$links $2" ;;
    --link:*) die "'$2' is no name of Ultari's; choose from openshell, openshell-prover and srt" ;;
    --prefix:/*) prefix=${2%/} ;;
    '--prefix:~/'*) take "$1" "$HOME/${2#??}" ;;
    *) take "$1" "$PWD/$2" ;;
    esac
}

exists() {
    [ -e "$1" ] || [ -L "$1" ]
}

is_our_link() {
    [ "$(readlink "$1")" = ultari ]
}

check_links() {
    for name in $links; do
        ! exists "$root/bin/$name" || is_our_link "$root/bin/$name" ||
            die "$root/bin/$name is another program, so nothing was installed; remove it, or" \
                "leave out --link $name"
    done
}

# Starts again through sudo, unless the nearest folder that exists is ours to write.
gain_rights() {
    folder=$root/
    until [ -e "$folder" ]; do folder=$(dirname "$folder"); done
    [ ! -w "$folder" ] || return 0
    if [ "$(id -u)" = 0 ] || ! command -v sudo >/dev/null; then
        die "cannot write in $folder; choose another --prefix, or run this as root"
    fi
    exec sudo env DESTDIR="${DESTDIR:-}" "$0" "$@" --prefix "$prefix/"
}

# Removes each file named on standard input, and the folders of ours that this empties.
remove_files() {
    while read -r file; do
        rm -f "$root/$file"
        while file=$(dirname "$file") && [ "${file#*/ultari}" != "$file" ]; do
            rmdir "$root/$file" 2>/dev/null || break
        done
    done
}

uninstall() {
    [ -e "$root/$record" ] || die "Ultari is not installed in $root; name the place with --prefix"
    for name in openshell openshell-prover srt; do
        ! is_our_link "$root/bin/$name" || rm "$root/bin/$name"
    done
    files=$(cat "$root/$record")
    printf '%s\n' "$files" "$record" | remove_files
    say "removed Ultari from $root; its state is kept"
}

# The unit and the profile name the executable's place.
content() {
    place=$(printf '%s' "$prefix/bin/ultari" | sed 's/[\\&|]/\\&/g')
    case $1 in
    *.service) sed "s|=ultari |=\"$place\" |" "$1" ;;
    *.apparmor) sed "s|^profile ultari \"[^\"]*\"|profile ultari \"$place\"|" "$1" ;;
    *) cat "$1" ;;
    esac
}

# By renaming, so that what is running goes on, and nothing is ever half written.
place_file() {
    mkdir -p "$root/${1%/*}"
    content "$1" >"$root/$1.new"
    [ ! -x "$1" ] || chmod 755 "$root/$1.new"
    mv -f "$root/$1.new" "$root/$1"
}

install() {
    cd "$(dirname "$0")"
    [ -x bin/ultari ] || die "there is no bin/ultari beside this script; use './build.sh install'"
    [ "$(pwd -P)" != "$(cd "$root" 2>/dev/null && pwd -P)" ] ||
        die "that is this folder itself; choose another --prefix"
    files=$(find bin libexec share -type f | sort)
    earlier=$(cat "$root/$record" 2>/dev/null) || true
    mkdir -p "$root/${record%/*}"
    # shellcheck disable=SC2086 # no name has a blank
    printf '%s\n' $files $earlier >"$root/$record"
    for file in $files; do
        place_file "$file"
    done
    # shellcheck disable=SC2086
    [ -z "$earlier" ] || printf '%s\n' $earlier | grep -vxF "$files" | remove_files
    echo "$files" >"$root/$record"
    for name in $links; do
        is_our_link "$root/bin/$name" || ln -s ultari "$root/bin/$name"
    done
    say "installed $root/bin/ultari"
}

parse "$@"
# sudo has a PATH of its own, so this comes first.
case :$PATH:$uninstall${SUDO_USER:-}${DESTDIR:-} in
*":$prefix/bin:"*) ;;
*:) say "$prefix/bin is not in your PATH; add it" ;;
esac
check_links
gain_rights "$@"
if [ "$uninstall" ]; then uninstall; else install; fi
