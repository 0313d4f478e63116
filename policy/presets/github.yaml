preset:
  name: github
  description: Clone, fetch and read from GitHub, but not push or post
network_policies:
  github:
    endpoints:
      - host: github.com
        port: 443
        rules:
          - allow: { method: GET, path: /** }
          # Git fetches with a POST.
          - allow: { method: POST, path: /*/*/git-upload-pack }
      - { host: api.github.com, port: 443, access: read-only }
      - { host: codeload.github.com, port: 443, access: read-only }
      - { host: raw.githubusercontent.com, port: 443, access: read-only }
      - { host: objects.githubusercontent.com, port: 443, access: read-only }
      - { host: release-assets.githubusercontent.com, port: 443, access: read-only }
    binaries:
      - path: /usr/bin/curl
      - path: /usr/bin/git
      - path: /usr/bin/gh
      - path: /{usr,usr/local,opt/**,nix/store/*,**/.linuxbrew/**}/bin/{git,gh}
