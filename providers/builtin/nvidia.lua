return {
  id = "nvidia",
  display_name = "NVIDIA",
  description = "Models in NVIDIA's API catalog, or a NIM of your own",
  category = "inference",
  inference_capable = true,
  credentials = {
    {
      name = "api_key",
      env_vars = { "NVIDIA_API_KEY" },
      required = true,
      auth_style = "bearer",
      header_name = "authorization",
      placeholder = "nvapi-{token}",
    },
  },
  discovery = { credentials = { "api_key" } },
  base_url = { url = "https://integrate.api.nvidia.com/v1", env_vars = { "NVIDIA_BASE_URL" } },
  endpoints = {
    {
      host = "integrate.api.nvidia.com",
      port = 443,
      rules = {
        { allow = { method = "*", path = "/v1/**" } },
      },
    },
  },
  binaries = { "@curl", "@node", "@python" },
}
