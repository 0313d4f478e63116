preset:
  name: brew
  description: Download Homebrew's formulae and bottles
network_policies:
  brew:
    endpoints:
      - { host: formulae.brew.sh, port: 443, access: read-only }
      - host: ghcr.io
        port: 443
        rules:
          - allow: { method: GET, path: /v2/homebrew/** }
          - allow: { method: GET, path: /token }
      - { host: pkg-containers.githubusercontent.com, port: 443, access: read-only }
      - host: github.com
        port: 443
        rules:
          - allow: { method: GET, path: /** }
          # Git fetches with a POST.
          - allow: { method: POST, path: /Homebrew/*/git-upload-pack }
      - { host: codeload.github.com, port: 443, access: read-only }
      - { host: raw.githubusercontent.com, port: 443, access: read-only }
      - { host: objects.githubusercontent.com, port: 443, access: read-only }
      - { host: release-assets.githubusercontent.com, port: 443, access: read-only }
    # brew is a script: what connects is curl, or a child of its own Ruby.
    binaries:
      - path: /usr/bin/curl
      - path: /home/linuxbrew/.linuxbrew/**
