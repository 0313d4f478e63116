# curl may read GitHub's API, and do nothing else.
version: 1
network_policies:
  github_api:
    binaries:
      - path: /usr/bin/curl
    endpoints:
      - host: api.github.com
        port: 443
        protocol: rest
        access: read-only
