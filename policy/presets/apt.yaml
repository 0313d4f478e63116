# The endpoints are the sources that the user's apt is set up with.
preset:
  name: apt
  description: Download packages with apt from this machine's sources
network_policies:
  apt:
    binaries:
      - path: /usr/bin/apt
      - path: /usr/bin/apt-get
      - path: /usr/lib/apt/apt-helper
      - path: /usr/lib/apt/methods/*
