# The endpoints are the registries that the user's npm is set up with.
preset:
  name: npm
  description: Download packages with npm, pnpm or Bun from the registries that your npm uses
network_policies:
  npm:
    binaries:
      - path: /usr/bin/node
      - path: /usr/local/bin/node
      - path: /usr/local/bin/bun
      - path: /{usr,usr/local,opt/**,nix/store/*}/bin/{node,nodejs,bun,pnpm}
      - path: /**/{.nvm,.volta,fnm,.fnm,.nodenv,.asdf,mise,.linuxbrew,.bun}/**/bin/{node,bun}
      - path: /**/.local/share/pnpm/**/{node,pnpm}
