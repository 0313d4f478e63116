return {
  id = "codex",
  display_name = "Codex",
  description = "OpenAI's Codex CLI, with an API key",
  category = "agent",
  inference_capable = true,
  credentials = {
    {
      name = "api_key",
      env_vars = { "CODEX_API_KEY", "OPENAI_API_KEY" },
      required = true,
      auth_style = "bearer",
      header_name = "authorization",
      placeholder = "sk-{token}",
    },
  },
  discovery = { credentials = { "api_key" } },
  base_url = { url = "https://api.openai.com/v1", env_vars = { "OPENAI_BASE_URL" } },
  endpoints = openai_endpoints,
  binaries = codex_binaries,
  capabilities = { files = { "~/.codex/auth.json" }, hosts = { "@endpoints" } },

  -- `codex exec` reads only CODEX_API_KEY, and `codex login` saves the key in a file.
  discover = function()
    local saved = ultari.read("~/.codex/auth.json")
    local key = ultari.env("CODEX_API_KEY") or ultari.env("OPENAI_API_KEY")
    return { CODEX_API_KEY = key or saved and ultari.json.decode(saved).OPENAI_API_KEY or nil }
  end,

  verify = function(ctx)
    local reply = ultari.https({
      url = ctx.base_url .. "/models",
      headers = { authorization = "Bearer " .. ctx.credentials.api_key },
    })
    return reply.status == 200, "the API answered " .. reply.status
  end,
}
