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
  endpoints = copilot_endpoints(),
  binaries = copilot_binaries,
  env = copilot_env,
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
