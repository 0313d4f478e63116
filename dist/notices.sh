# shellcheck shell=bash disable=SC2154 # load_recipe sets `spdx` and `licences`
# Says what is linked into the shipped programs: the licences, and a CycloneDX bill of materials.

# The library's own files, and Debian's account of every copyright in it.
copy_licence() (
    load_recipe "$1"
    [[ $spdx ]] || die "dist/recipes/$1.sh names no licence; set spdx and licences in it"
    mkdir -p "$2/$1"
    cd "$SOURCES/$1/src" || exit
    cp "${licences[@]}" "$2/$1"
)

copy_licences() {
    local name
    for name in "${TOOLCHAIN[@]}" "${LIBRARIES[@]}" "${BWRAP_RECIPES[@]}"; do
        copy_licence "$name" "$(realpath -m "$1")"
    done
}

# Prints the words as a JSON list's items.
quoted() {
    local list
    list=$(printf '"%s", ' "$@")
    echo "${list%, }"
}

print_component() (
    local version encoded kind=source
    load_recipe "$1"
    read -r _ version <"$SOURCES/$1/version"
    encoded=${version//+/%2B}
    [[ $1 != linux ]] || kind=all
    cat <<END
    {"bom-ref": "$1", "type": "library", "name": "$package", "version": "$version",
     "purl": "pkg:deb/debian/$package@$encoded?arch=$kind&distro=$DEBIAN_SUITE",
     "licenses": [{"expression": "$spdx"}]},
END
)

print_hashes() {
    local sum
    sum=$(sha256sum <"$1")
    echo "[{\"alg\": \"SHA-256\", \"content\": \"${sum%% *}\"}]"
}

# For the programs in the tree $1.
print_sbom() {
    local name
    cat <<END
{
  "bomFormat": "CycloneDX",
  "specVersion": "1.5",
  "version": 1,
  "metadata": {
    "timestamp": "$(date -d "@$SOURCE_DATE_EPOCH" +%FT%TZ)",
    "component": {
      "bom-ref": "ultari", "type": "application", "name": "ultari", "version": "$(<dist/VERSION)",
      "licenses": [{"expression": "Apache-2.0"}],
      "hashes": $(print_hashes "$1/bin/ultari"),
      "properties": [{"name": "architecture", "value": "$ARCH"}]
    }
  },
  "components": [
END
    for name in "${TOOLCHAIN[@]}" "${LIBRARIES[@]}" "${BWRAP_RECIPES[@]}"; do
        print_component "$name"
    done
    cat <<END
    {"bom-ref": "libgcc", "type": "library", "name": "libgcc", "version": "$(gcc -dumpfullversion)",
     "licenses": [{"expression": "GPL-3.0-or-later WITH GCC-exception-3.1"}]}
  ],
  "dependencies": [
    {"ref": "ultari", "dependsOn": [$(quoted "${TOOLCHAIN[@]}" "${LIBRARIES[@]}" libgcc bubblewrap)]},
    {"ref": "bubblewrap", "dependsOn": [$(quoted "${TOOLCHAIN[@]}" libcap libgcc)]}
  ]
}
END
}
