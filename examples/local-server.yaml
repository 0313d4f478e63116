# curl may read from a web server on port 8000 of the host's loopback, and do nothing else.
version: 1
network_policies:
  local_server:
    binaries:
      - path: /usr/bin/curl
    endpoints:
      - host: host.openshell.internal
        port: 8000
        protocol: rest
        access: read-only
