preset:
  name: huggingface
  description: Download models and data sets from the Hugging Face Hub
network_policies:
  huggingface:
    endpoints:
      - host: huggingface.co
        port: 443
        rules:
          - allow: { method: GET, path: /** }
          # It looks up files with a POST.
          - allow: { method: POST, path: "/api/{models,datasets,spaces}/*/*/paths-info/*" }
      # Where its files are kept.
      - { host: "cdn-lfs*.huggingface.co", port: 443, access: read-only }
      - { host: "**.hf.co", port: 443, access: read-only }
    binaries:
      - path: /usr/bin/curl
      - path: /usr/bin/python3
      - path: /{usr,usr/local,opt/**,nix/store/*,sandbox/.venv}/bin/python3*
      - path: /**/{.pyenv,.asdf,mise,.linuxbrew,uv/python,*conda*,miniforge*}/**/bin/python3*
