# shellcheck shell=bash
# Prepares a guest kernel for the VM driver: Debian's, unpacked into the cache and not installed.

KERNEL_SUITE=bookworm-backports
KERNEL_FOLDER=$CACHE/kernel

kernel_image() {
    find "$KERNEL_FOLDER/boot" -name 'vmlinuz-*' 2>/dev/null | grep .
}

# Works in a cache of its own, so that the libraries' apt state is left alone.
download_kernel() {
    local CACHE=$KERNEL_FOLDER.new package
    rm -rf "$CACHE"
    debian_update "$KERNEL_SUITE"
    package=$(private_apt apt-cache depends "linux-image-cloud-$(dpkg --print-architecture)" |
        sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
    (cd "$CACHE" && logged log private_apt apt-get download "$package" && dpkg-deb -x ./*.deb src) ||
        die "cannot download and unpack '$package'"
    mv "$CACHE/src" "$KERNEL_FOLDER"
    rm -rf "$CACHE"
}

# Prints the value for the setting vm_kernel.
need_kernel() {
    mkdir -p "$CACHE"
    {
        flock 9
        kernel_image || { say "downloading a guest kernel" && download_kernel && kernel_image; }
    } 9>"$KERNEL_FOLDER.lock"
}
