local function deny(path)
  return { method = "*", path = "/api/v4/" .. path .. "{,/,/*,.json}" }
end

local function server(ctx)
  return ctx.base_url:match("^%a+://[^/]+")
end

return {
  id = "gitlab",
  display_name = "GitLab",
  description = "Clone, fetch and read on gitlab.com or a server of your own, but not push",
  category = "source_control",
  credentials = {
    {
      name = "api_token",
      env_vars = { "GITLAB_TOKEN" },
      required = true,
      auth_style = "header",
      header_name = "private-token|authorization", -- the clients differ
    },
  },
  discovery = { credentials = { "api_token" } },
  base_url = { url = "https://gitlab.com", env_vars = { "GITLAB_HOST" } },
  endpoints = {
    {
      host = "gitlab.com",
      port = 443,
      allow_encoded_slash = true,
      rules = {
        { allow = { method = "GET", path = "/**" } },
        { allow = { method = "HEAD", path = "/**" } },
        { allow = { method = "POST", path = "/**/*.git/git-upload-pack" } },
      },
      deny_rules = {
        -- A file or a wiki page could be given the name that the last rule allows.
        { method = "POST", path = "/api/v4/**/git-upload-pack" },
        -- These make new tokens, or show stored secrets.
        { method = "*", path = "/jwt/auth{,/}" },
        { method = "*", path = "/oauth/**" },
        deny("{projects,groups,admin}/**/variables"),
        deny("projects/**/triggers"),
      },
    },
  },
  binaries = {
    "@git",
    "@curl",
    "/usr/bin/glab",
    "/usr/local/bin/glab",
    "**/.local/bin/glab",
    "/home/linuxbrew/.linuxbrew/Cellar/glab/*/bin/glab",
  },
  capabilities = {
    commands = { { "glab", "config", "get", "token", "--host", "*" } },
    hosts = { "@endpoints" },
  },

  -- git reads no token from the environment by itself.
  configure = function(ctx)
    local helper = '!f() { echo username=oauth2; echo "password=$GITLAB_TOKEN"; }; f'
    return {
      env = {
        GITLAB_HOST = ctx.base_url,
        GIT_CONFIG_PARAMETERS = ("'credential.%s.helper=%s'"):format(server(ctx), helper),
      },
    }
  end,

  discover = function(ctx)
    if not ultari.env("GITLAB_TOKEN") then
      local host = server(ctx):match("//(.*)")
      local token = ultari.run({ "glab", "config", "get", "token", "--host", host })
      return { GITLAB_TOKEN = token ~= "" and token or nil }
    end
  end,

  verify = function(ctx)
    local reply = ultari.https({
      url = ctx.base_url .. "/api/v4/user",
      headers = { authorization = "Bearer " .. ctx.credentials.api_token },
    })
    return reply.status == 200, "GitLab answered " .. reply.status
  end,
}
