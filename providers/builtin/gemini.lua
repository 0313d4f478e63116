return {
  id = "gemini",
  display_name = "Gemini",
  description = "The Gemini API, for its CLI, SDKs and curl",
  category = "inference",
  inference_capable = true,
  credentials = {
    {
      name = "api_key",
      env_vars = { "GEMINI_API_KEY", "GOOGLE_API_KEY" },
      required = true,
      auth_style = "header",
      header_name = "x-goog-api-key",
    },
  },
  discovery = { credentials = { "api_key" } },
  base_url = {
    url = "https://generativelanguage.googleapis.com",
    env_vars = { "GOOGLE_GEMINI_BASE_URL" },
  },
  endpoints = {
    {
      host = "generativelanguage.googleapis.com",
      port = 443,
      rules = {
        { allow = { method = "*", path = "/v1*/**" } },
        { allow = { method = "*", path = "/upload/v1*/**" } },
      },
      -- These make new keys, or manage the account.
      deny_rules = {
        { method = "*", path = "/v1*/auth_tokens*{,/}" },
        { method = "*", path = "/v1*/authTokens*{,/}" },
      },
    },
  },
  binaries = { "@curl", "@node", "@python" },
  capabilities = { hosts = { "@endpoints" } },

  verify = function(ctx)
    local reply = ultari.https({
      url = ctx.base_url .. "/v1beta/models",
      headers = { ["x-goog-api-key"] = ctx.credentials.api_key },
    })
    return reply.status == 200, "the API answered " .. reply.status
  end,
}
