# shellcheck shell=bash disable=SC2034
# TLS 1.2 and 1.3 and X.509 only. It loads no module and reads no configuration file.
package=openssl
minimum=3.5.0
spdx=Apache-2.0
licences=(LICENSE.txt debian/copyright)

build() {
    local loading=(shared dso engine module autoload-config legacy atexit async ui-console)
    local extras=(apps docs tests filenames comp cmp cms ct ocsp ts http rfc3779 thread-pool)
    local protocols=(ssl3 tls1 tls1_1 dtls dgram quic srp srtp psk nextprotoneg
        integrity-only-ciphers tls-deprecated-ec)
    local ciphers=(aria bf camellia cast des idea rc2 rc4 seed sm4 ocb siv)
    local digests=(argon2 blake2 cmac md4 mdc2 rmd160 scrypt siphash sm3 whirlpool)
    local keys=(dsa ec2m gost ml-dsa slh-dsa sm2)
    local off=("${loading[@]}" "${extras[@]}" "${protocols[@]}" "${ciphers[@]}" "${digests[@]}"
        "${keys[@]}")
    # The static PIE flag would make Configure turn threads off, and nothing is linked here.
    LDFLAGS='' perl Configure "linux-$ARCH" --prefix=/usr --openssldir=/etc/ssl \
        enable-ec_nistp_64_gcc_128 no-makedepend no-pic "${off[@]/#/no-}"
    make build_generated
    make libcrypto.a libssl.a
    cp libcrypto.a libssl.a "$PREFIX/lib"
    install -D -m 644 -t "$PREFIX/include/openssl" include/openssl/*.h
}
