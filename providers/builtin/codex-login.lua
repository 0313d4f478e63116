return {
  id = "codex-login",
  display_name = "Codex, signed in",
  description = "OpenAI's Codex CLI, signed in to ChatGPT inside the sandbox",
  category = "agent",
  inference_capable = true,
  endpoints = {
    {
      host = "auth.openai.com",
      port = 443,
      rules = {
        { allow = { method = "POST", path = "/api/accounts/deviceauth/{usercode,token}" } },
        { allow = { method = "POST", path = "/oauth/{token,revoke}" } },
      },
    },
    -- The rest of this API has the account's chats, connected apps and cloud tasks.
    {
      host = "chatgpt.com",
      port = 443,
      rules = {
        { allow = { method = "*", path = "/backend-api/codex/**" } },
        { allow = { method = "GET", path = "/backend-api/wham/{usage,accounts/check}" } },
        { allow = { method = "GET", path = "/backend-api/wham/{config/*,settings/user}" } },
        { allow = { method = "GET", path = "/backend-api/ps/plugins/{installed,suggested/*}" } },
      },
    },
  },
  binaries = codex_binaries,
}
