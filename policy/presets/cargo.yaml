preset:
  name: cargo
  description: Download Rust crates with cargo
network_policies:
  cargo:
    endpoints:
      - { host: index.crates.io, port: 443, access: read-only }
      - { host: static.crates.io, port: 443, access: read-only }
      - { host: crates.io, port: 443, access: read-only }
      # The index of cargo before 1.70. Git fetches with a POST.
      - host: github.com
        port: 443
        rules:
          - allow: { method: GET, path: "/rust-lang/crates.io-index{,.git}/info/refs" }
          - allow: { method: POST, path: "/rust-lang/crates.io-index{,.git}/git-upload-pack" }
    binaries:
      - path: /usr/bin/cargo
      - path: /{usr,usr/local,opt/**,nix/store/*}/bin/cargo
      - path: /**/{.rustup,rustup}/toolchains/*/bin/cargo
      - path: /**/{.asdf,.linuxbrew}/**/bin/cargo
