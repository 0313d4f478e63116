return {
  id = "claude-code-login",
  display_name = "Claude Code, signed in",
  description = "Anthropic's Claude Code CLI, signed in to a subscription inside the sandbox",
  category = "agent",
  inference_capable = true,
  endpoints = claude_endpoints(
    { allow = { method = "POST", path = "/v1/oauth/token" } },
    { allow = { method = "POST", path = "/v1/oauth/token/revoke" } }
  ),
  binaries = claude_binaries,
  env = claude_env,
}
