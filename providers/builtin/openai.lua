return {
  id = "openai",
  display_name = "OpenAI",
  description = "The OpenAI API, for SDKs and curl",
  category = "inference",
  inference_capable = true,
  credentials = {
    {
      name = "api_key",
      env_vars = { "OPENAI_API_KEY" },
      required = true,
      auth_style = "bearer",
      header_name = "authorization",
      placeholder = "sk-{token}",
    },
  },
  discovery = { credentials = { "api_key" } },
  base_url = { url = "https://api.openai.com/v1", env_vars = { "OPENAI_BASE_URL" } },
  endpoints = openai_endpoints,
  binaries = { "@curl", "@node", "@python" },
  capabilities = { hosts = { "@endpoints" } },

  verify = function(ctx)
    local reply = ultari.https({
      url = ctx.base_url .. "/models",
      headers = { authorization = "Bearer " .. ctx.credentials.api_key },
    })
    return reply.status == 200, "the API answered " .. reply.status
  end,
}
