return {
  id = "copilot-login",
  display_name = "GitHub Copilot, signed in",
  description = "GitHub's Copilot CLI, signed in with a device code inside the sandbox",
  category = "agent",
  inference_capable = true,
  endpoints = copilot_endpoints({
    host = "github.com",
    port = 443,
    rules = { { allow = { method = "POST", path = "/login/{device/code,oauth/access_token}" } } },
  }),
  binaries = copilot_binaries,
  env = copilot_env,
}
