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

local function copilot_endpoints(...)
  return {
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
    ...
  }
end

local copilot_binaries = {
  "/usr/bin/copilot",
  "/usr/local/bin/copilot",
  "**/.local/bin/copilot",
  "**/node_modules/@github/copilot-linux*/copilot",
  "/home/linuxbrew/.linuxbrew/Caskroom/copilot-cli*/*/copilot",
}

local copilot_env = { COPILOT_AUTO_UPDATE = "false" }

