-- With more rules that allow on the host that signs in.
local function claude_endpoints(...)
  return {
    anthropic_api(
      { allow = { method = "GET", path = "/api/**" } },
      { allow = { method = "HEAD", path = "/**" } }
    ),
    -- The first interactive start checks that it can reach this.
    {
      host = "platform.claude.com",
      port = 443,
      rules = { { allow = { method = "GET", path = "/v1/oauth/hello" } }, ... },
    },
  }
end

local claude_binaries = {
  "/usr/bin/claude",
  "/usr/local/bin/claude",
  "**/.local/bin/claude",
  "**/.local/share/claude/versions/*",
  "**/node_modules/@anthropic-ai/claude-code/bin/claude.exe",
  "**/node_modules/@anthropic-ai/claude-code-linux-*/claude",
  "/home/linuxbrew/.linuxbrew/Caskroom/claude-code*/*/claude",
}

-- Telemetry and updates would only be denied.
local claude_env = { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1" }

