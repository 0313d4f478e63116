preset:
  name: pypi
  description: Download Python packages with pip, uv or Poetry
network_policies:
  pypi:
    endpoints:
      - { host: pypi.org, port: 443, access: read-only }
      - { host: files.pythonhosted.org, port: 443, access: read-only }
    binaries:
      - path: /usr/bin/curl
      - path: /usr/bin/python3
      - path: /{usr,usr/local,opt/**,nix/store/*,sandbox/.venv}/bin/{python3*,pypy3*,uv}
      - path: /**/{.pyenv,.asdf,mise,.linuxbrew,uv/python,*conda*,miniforge*}/**/bin/python3*
      - path: /**/{.local,.cargo,.venv,.pyenv/**,.linuxbrew/**}/bin/uv
