-- A push, and a change through the REST API, need other methods than these. They are
-- left out rather than denied, so that a sandbox's own rule can allow one repository.
local git_rules = {
  { allow = { method = "GET", path = "/**" } },
  { allow = { method = "HEAD", path = "/**" } },
  { allow = { method = "POST", path = "/*/*/git-upload-pack" } },
}

local function downloads(host)
  return { host = host, port = 443, access = "read-only" }
end

return {
  id = "github",
  display_name = "GitHub",
  description = "Clone, fetch and read on github.com, but not push",
  category = "source_control",
  credentials = {
    {
      name = "api_token",
      env_vars = { "GITHUB_TOKEN", "GH_TOKEN" },
      required = true,
      auth_style = "bearer",
      header_name = "authorization",
      hosts = { "github.com", "api.github.com" },
    },
  },
  discovery = { credentials = { "api_token" } },
  endpoints = {
    { host = "github.com", port = 443, rules = git_rules },
    {
      host = "api.github.com",
      port = 443,
      access = "read-only",
      -- This makes a new token.
      deny_rules = { { method = "*", path = "/copilot_internal/**/token{,/}" } },
    },
    {
      host = "api.github.com",
      port = 443,
      path = "/graphql",
      protocol = "graphql",
      access = "read-only",
    },
    downloads("codeload.github.com"),
    downloads("raw.githubusercontent.com"),
    downloads("objects.githubusercontent.com"),
    downloads("release-assets.githubusercontent.com"),
  },
  binaries = {
    "@git",
    "@curl",
    "/usr/bin/gh",
    "/usr/local/bin/gh",
    "**/.local/bin/gh",
    "/home/linuxbrew/.linuxbrew/Cellar/gh/*/bin/gh",
  },
  -- git reads no token from the environment by itself.
  env = {
    GIT_CONFIG_COUNT = "1",
    GIT_CONFIG_KEY_0 = "credential.https://github.com.helper",
    GIT_CONFIG_VALUE_0 = "!f() { echo username=x-access-token; "
      .. 'echo "password=${GH_TOKEN:-$GITHUB_TOKEN}"; }; f',
  },
  capabilities = { commands = { { "gh", "auth", "token" } }, hosts = { "api.github.com" } },

  discover = function()
    if not (ultari.env("GITHUB_TOKEN") or ultari.env("GH_TOKEN")) then
      return { GITHUB_TOKEN = ultari.run({ "gh", "auth", "token" }) }
    end
  end,

  verify = function(ctx)
    local reply = ultari.https({
      url = "https://api.github.com/rate_limit",
      headers = { authorization = "Bearer " .. ctx.credentials.api_token },
    })
    return reply.status == 200, "GitHub answered " .. reply.status
  end,
}
