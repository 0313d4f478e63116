return {
  id = "anthropic",
  display_name = "Anthropic",
  description = "The Claude API, for SDKs and curl",
  category = "inference",
  inference_capable = true,
  credentials = {
    {
      name = "api_key",
      env_vars = { "ANTHROPIC_API_KEY" },
      required = true,
      auth_style = "header",
      header_name = "x-api-key|authorization", -- the SDKs differ
      placeholder = "sk-ant-api03-{token}",
    },
  },
  discovery = { credentials = { "api_key" } },
  base_url = { url = "https://api.anthropic.com", env_vars = { "ANTHROPIC_BASE_URL" } },
  endpoints = { anthropic_api() },
  binaries = { "@curl", "@node", "@python" },
  capabilities = { hosts = { "@endpoints" } },

  verify = function(ctx)
    local reply = ultari.https({
      url = ctx.base_url .. "/v1/models",
      headers = { ["x-api-key"] = ctx.credentials.api_key, ["anthropic-version"] = "2023-06-01" },
    })
    return reply.status == 200, "the API answered " .. reply.status
  end,
}
