local function credential(name, variable, style, header, placeholder)
  return {
    name = name,
    env_vars = { variable },
    auth_style = style,
    header_name = header,
    hosts = { "api.anthropic.com" },
    placeholder = placeholder,
  }
end

return {
  id = "claude-code",
  display_name = "Claude Code",
  description = "Anthropic's Claude Code CLI, with an API key or a token from `claude setup-token`",
  category = "agent",
  inference_capable = true,
  credentials = {
    credential("api_key", "ANTHROPIC_API_KEY", "header", "x-api-key|authorization",
      "sk-ant-api03-{token}"),
    credential("oauth_token", "CLAUDE_CODE_OAUTH_TOKEN", "bearer", "authorization",
      "sk-ant-oat01-{token}"),
    credential("auth_token", "ANTHROPIC_AUTH_TOKEN", "bearer", "authorization"),
  },
  discovery = { credentials = { "api_key", "oauth_token", "auth_token" } },
  base_url = { url = "https://api.anthropic.com", env_vars = { "ANTHROPIC_BASE_URL" } },
  endpoints = claude_endpoints(),
  binaries = claude_binaries,
  env = claude_env,
  capabilities = { hosts = { "@endpoints" } },

  verify = function(ctx)
    local keys, headers = ctx.credentials, { ["anthropic-version"] = "2023-06-01" }
    local token = keys.oauth_token or keys.auth_token
    if keys.api_key then
      headers["x-api-key"] = keys.api_key
    elseif token then
      headers.authorization = "Bearer " .. token
      headers["anthropic-beta"] = keys.oauth_token and "oauth-2025-04-20"
    else
      return false, "there is no key; add ANTHROPIC_API_KEY"
    end
    local reply = ultari.https({ url = ctx.base_url .. "/v1/models", headers = headers })
    return reply.status == 200, "the API answered " .. reply.status
  end,
}
