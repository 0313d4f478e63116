return {
  id = "pypi",
  display_name = "PyPI",
  description = "Install Python packages with pip or uv, but not publish them",
  category = "data",
  endpoints = {
    { host = "pypi.org", port = 443, access = "read-only" },
    { host = "files.pythonhosted.org", port = 443, access = "read-only" },
  },
  binaries = { "@python", "**/bin/uv" },
}
