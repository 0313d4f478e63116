return {
  id = "openrouter",
  display_name = "OpenRouter",
  description = "Models of many makers, through OpenRouter",
  category = "inference",
  inference_capable = true,
  credentials = {
    {
      name = "api_key",
      env_vars = { "OPENROUTER_API_KEY" },
      required = true,
      auth_style = "bearer",
      header_name = "authorization",
      placeholder = "sk-or-v1-{token}",
    },
  },
  discovery = { credentials = { "api_key" } },
  base_url = { url = "https://openrouter.ai/api/v1", env_vars = { "OPENROUTER_BASE_URL" } },
  endpoints = {
    {
      host = "openrouter.ai",
      port = 443,
      rules = {
        { allow = { method = "*", path = "/api/v1/**" } },
      },
      -- These make new keys, or manage the account.
      deny_rules = {
        { method = "*", path = "/api/v1/keys" },
        { method = "*", path = "/api/v1/keys/**" },
        { method = "*", path = "/api/v1/auth/keys" },
        { method = "*", path = "/api/v1/auth/keys/**" },
        { method = "*", path = "/api/v1/credits/**" },
      },
    },
  },
  binaries = {
    "@curl",
    "@node",
    "@python",
    "/usr/bin/opencode",
    "/usr/local/bin/opencode",
    "**/.opencode/bin/opencode",
    "**/node_modules/opencode-*/bin/opencode*",
  },
  capabilities = { hosts = { "@endpoints" } },

  verify = function(ctx)
    local reply = ultari.https({
      url = ctx.base_url .. "/key",
      headers = { authorization = "Bearer " .. ctx.credentials.api_key },
    })
    return reply.status == 200, "the API answered " .. reply.status
  end,
}
