local function allow(method, path)
  return { allow = { method = method, path = path } }
end

-- The rest of this API hands out tasks that write to repositories.
local function models(host)
  return {
    host = host,
    port = 443,
    rules = {
      allow("GET", "/models"),
      allow("POST", "/models/**"),
      allow("POST", "/chat/completions"),
      allow("POST", "/responses"),
      allow("POST", "/embeddings"),
      allow("POST", "/v1/messages"),
      allow("POST", "/v1/messages/*"),
      allow("*", "/mcp/readonly"),
    },
  }
end

return {
  id = "copilot",
  display_name = "GitHub Copilot",
  description = "GitHub's Copilot CLI",
  category = "agent",
  inference_capable = true,
  credentials = {
    {
      name = "api_token",
      env_vars = { "COPILOT_GITHUB_TOKEN" },
      required = true,
      auth_style = "bearer",
      header_name = "authorization",
      placeholder = "github_pat_{token}",
    },
  },
  discovery = { credentials = { "api_token" } },
  endpoints = {
    models("api.githubcopilot.com"),
    models("api.individual.githubcopilot.com"),
    models("api.business.githubcopilot.com"),
    models("api.enterprise.githubcopilot.com"),
    {
      host = "api.github.com",
      port = 443,
      rules = {
        allow("GET", "/user"),
        allow("GET", "/copilot_internal/{user,managed_settings,team_customizations}"),
      },
    },
  },
  binaries = {
    "/usr/bin/copilot",
    "/usr/local/bin/copilot",
    "**/.local/bin/copilot",
    "**/node_modules/@github/copilot-linux*/copilot",
    "/home/linuxbrew/.linuxbrew/Caskroom/copilot-cli*/*/copilot",
  },
  env = { COPILOT_AUTO_UPDATE = "false" },
  capabilities = {
    env = { "GH_TOKEN", "GITHUB_TOKEN" },
    commands = { { "gh", "auth", "token" } },
    hosts = { "api.github.com" },
  },

  -- Under a name of its own, so that a github provider can be attached as well.
  discover = function()
    return {
      COPILOT_GITHUB_TOKEN = ultari.env("COPILOT_GITHUB_TOKEN") or ultari.env("GH_TOKEN")
        or ultari.env("GITHUB_TOKEN") or ultari.run({ "gh", "auth", "token" }),
    }
  end,

  verify = function(ctx)
    local reply = ultari.https({
      url = "https://api.github.com/copilot_internal/user",
      headers = { authorization = "Bearer " .. ctx.credentials.api_token },
    })
    return reply.status == 200, "GitHub answered " .. reply.status
  end,
}
