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
    -- The rest of this API has the account's chats, and hands out tasks that write to repositories.
    {
      host = "chatgpt.com",
      port = 443,
      rules = {
        { allow = { method = "*", path = "/backend-api/codex/**" } },
        { allow = { method = "GET", path = "/backend-api/wham/{usage,accounts/check}" } },
        { allow = { method = "GET", path = "/backend-api/wham/config/*" } },
      },
    },
  },
  binaries = codex_binaries,
}
