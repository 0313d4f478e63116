#!/bin/bash
# usage: dist/write-image.sh ARCHIVE ARCH=EXECUTABLE...
# Writes the image that brings Ultari into a pod, localhost/ultari:VERSION, as an OCI archive. It
# holds /ultari alone, and its bytes depend only on the executables and on SOURCE_DATE_EPOCH.
source dist/common.sh

VERSION=$(<dist/VERSION)
EPOCH=${SOURCE_DATE_EPOCH:-0}
TYPE=application/vnd.oci.image
declare -A PLATFORMS=([x86_64]=amd64 [aarch64]=arm64)

archive() {
    tar --create --format=ustar --sort=name --mtime="@$EPOCH" --owner=root:0 --group=root:0 \
        --mode=u+rw,go=rX,a-st "$@"
}

digest() {
    echo "sha256:$(sha256sum <"$1" | cut -d ' ' -f 1)"
}

# Stores standard input as a blob of type $1, and prints the members of its descriptor.
store() {
    local new digest
    new=$(mktemp -p "$WORK")
    cat >"$new"
    digest=$(digest "$new")
    printf '"mediaType":"%s","digest":"%s","size":%d' "$TYPE.$1" "$digest" "$(stat -c %s "$new")"
    mv "$new" "$WORK/layout/blobs/${digest/://}"
}

# Stores the image of architecture $1 with the executable $2, and prints its descriptor.
store_image() {
    local platform="\"architecture\":\"${PLATFORMS[$1]}\",\"os\":\"linux\"" layer config manifest
    install "$2" "$WORK/ultari"
    archive -C "$WORK" ultari >"$WORK/layer"
    layer=$(store layer.v1.tar <"$WORK/layer")
    config=$(printf '{%s,"created":"%s","config":%s,"rootfs":{"type":"layers","diff_ids":["%s"]}}' \
        "$platform" "$(date -u -d "@$EPOCH" +%FT%TZ)" \
        '{"User":"1000:1000","Entrypoint":["/ultari"]}' "$(digest "$WORK/layer")" |
        store config.v1+json)
    manifest=$(printf '{"schemaVersion":2,"mediaType":"%s","config":{%s},"layers":[{%s}]}' \
        "$TYPE.manifest.v1+json" "$config" "$layer" | store manifest.v1+json)
    echo "{$manifest,\"platform\":{$platform}}"
}

print_index() {
    local IFS=,
    printf '{"schemaVersion":2,"mediaType":"%s","manifests":[%s]}' "$TYPE.index.v1+json" "$*"
}

WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
mkdir -p "$WORK/layout/blobs/sha256"
images=()
for pair in "${@:2}"; do
    images+=("$(store_image "${pair%%=*}" "${pair#*=}")")
done
index=$(print_index "${images[@]}" | store index.v1+json)
# containerd reads the first name, and Podman and skopeo the second.
names=$(printf '"%s":"localhost/ultari:%s",' io.containerd.image.name "$VERSION" \
    org.opencontainers.image.ref.name "$VERSION")
print_index "{$index,\"annotations\":{${names%,}}}" >"$WORK/layout/index.json"
printf '{"imageLayoutVersion":"1.0.0"}' >"$WORK/layout/oci-layout"
archive -C "$WORK/layout" oci-layout index.json blobs >"$1"
