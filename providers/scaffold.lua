-- Try it with `ultari profile test -f $id.lua`, then `ultari profile import -f $id.lua`.
return {
  id = "$id",
  display_name = "$id",
  credentials = {
    {
      name = "api_key",
      env_vars = { "$ID_API_KEY" },
      required = true,
      auth_style = "bearer",
      header_name = "authorization",
    },
  },
  discovery = { credentials = { "api_key" } },
  base_url = { url = "https://api.example.com", env_vars = { "$ID_BASE_URL" } },
  endpoints = {
    { host = "api.example.com", port = 443, protocol = "rest", access = "read-write" },
  },
  binaries = { "@curl" },
  capabilities = { hosts = { "@endpoints" } },

  verify = function(ctx)
    local reply = ultari.https({
      url = ctx.base_url .. "/v1/me",
      headers = { authorization = "Bearer " .. ctx.credentials.api_key },
    })
    return reply.status == 200, "the API answered " .. reply.status
  end,
}
