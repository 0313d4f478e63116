preset:
  name: go
  description: Download Go modules through a module proxy
network_policies:
  go:
    endpoints:
      - { host: proxy.golang.org, port: 443, access: read-only }
      - { host: sum.golang.org, port: 443, access: read-only }
      # The proxy redirects large modules to its own bucket.
      - host: storage.googleapis.com
        port: 443
        rules:
          - allow: { method: GET, path: /proxy-golang-org-prod/** }
    binaries:
      - path: /usr/bin/go
      - path: /usr/local/bin/go
      - path: /{usr/lib/go*,usr/local/go,opt/**,nix/store/**,snap/go/*}/bin/go
      - path: /**/{.asdf,mise,.goenv,.gvm,.linuxbrew,sdk}/**/bin/go
