# shellcheck shell=bash
# Installs the host packages listed in dist/packages/NAME.txt, one to a line.
# `PACKAGE unless COMMAND` accepts a COMMAND that was installed in another way.

missing_packages() {
    local list name command wanted=()
    for list; do
        while read -r name _ command; do
            [[ -z $name ]] || command -v "$command" >/dev/null || wanted+=("$name")
        done < <(awk -F '#' '{ print $1 }' "dist/packages/$list.txt")
    done
    ((${#wanted[@]})) || return 0
    # shellcheck disable=SC2016 # dpkg expands the fields
    printf '%s\n' "${wanted[@]}" | sort -u | grep -vxFf <(
        dpkg-query -W -f '${db:Status-Status} ${Package}\n' "${wanted[@]}" 2>/dev/null |
            sed -n 's/^installed //p'
    ) || true
}

# All that a bundle builds with, beside bash and coreutils. docs/install.md has the same list.
BUNDLE_TOOLS=(gcc cc make ar ranlib readelf perl tclsh awk sed grep find xargs cmp flock tar gzip)

need_tools() {
    local tool missing=()
    for tool; do
        command -v "$tool" >/dev/null || missing+=("$tool")
    done
    ((${#missing[@]} == 0)) || die "install these programs first: ${missing[*]}"
    (($(gcc -dumpversion | cut -d . -f 1) >= 12)) || die "this gcc is too old; install 12 or later"
}

need_packages() {
    local missing as_root=()
    if is_bundle && [[ $* =~ ^(build|build\ libraries|cross-.*)$ ]]; then
        need_tools "${BUNDLE_TOOLS[@]}"
        return
    fi
    command -v apt-get >/dev/null ||
        die "this needs apt, as on Debian 12 or later; elsewhere, build from a bundle or with" \
            "the Containerfile (see docs/install.md)"
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0

    local by_hand="as root, run: apt-get install ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "packages are missing and there is no sudo; $by_hand"
        as_root=("sudo" "--preserve-env=http_proxy,https_proxy,no_proxy")
    fi
    say "installing missing packages: ${missing[*]}"
    mkdir -p build
    logged build/packages.log "${as_root[@]}" dist/install-packages.sh "${missing[@]}" ||
        die "the packages could not be installed; $by_hand"
}
