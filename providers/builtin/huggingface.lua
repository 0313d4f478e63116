return {
  id = "huggingface",
  display_name = "Hugging Face",
  description = "Download from the Hugging Face Hub and call its hosted models, but not upload",
  category = "data",
  inference_capable = true,
  credentials = {
    {
      name = "api_token",
      env_vars = { "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN" },
      required = true,
      auth_style = "bearer",
      header_name = "authorization",
      hosts = { "huggingface.co", "router.huggingface.co" },
      placeholder = "hf_{token}",
    },
  },
  discovery = { credentials = { "api_token" } },
  base_url = { url = "https://huggingface.co", env_vars = { "HF_ENDPOINT" } },
  endpoints = {
    {
      host = "huggingface.co",
      port = 443,
      allow_encoded_slash = true,
      rules = {
        { allow = { method = "GET", path = "/**" } },
        { allow = { method = "HEAD", path = "/**" } },
        { allow = { method = "POST", path = "/api/*/*/*/paths-info/*" } },
      },
      -- These make new tokens.
      deny_rules = {
        { method = "*", path = "/api/**/xet-*-token{,/}" },
        { method = "*", path = "/api/**/xet-*-token/**" },
        { method = "*", path = "/api/**/jwt{,/}" },
        { method = "*", path = "/oauth/**" },
      },
    },
    { host = "router.huggingface.co", port = 443, access = "read-write" },
    { host = "**.hf.co", port = 443, access = "read-only" },
  },
  binaries = { "@curl", "@node", "@python" },
  -- Xet storage wants a token of its own; without it, files come by plain HTTPS.
  env = { HF_HUB_DISABLE_XET = "1", HF_HUB_DISABLE_TELEMETRY = "1" },
  capabilities = { files = { "~/.cache/huggingface/token" }, hosts = { "@endpoints" } },

  discover = function()
    if not (ultari.env("HF_TOKEN") or ultari.env("HUGGING_FACE_HUB_TOKEN")) then
      return { HF_TOKEN = (ultari.read("~/.cache/huggingface/token") or ""):match("%S+") }
    end
  end,

  verify = function(ctx)
    local reply = ultari.https({
      url = ctx.base_url .. "/api/whoami-v2",
      headers = { authorization = "Bearer " .. ctx.credentials.api_token },
    })
    return reply.status == 200, "the Hub answered " .. reply.status
  end,
}
