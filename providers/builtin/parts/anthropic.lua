-- The Claude API, with more rules that allow.
local function anthropic_api(...)
  return {
    host = "api.anthropic.com",
    port = 443,
    rules = { { allow = { method = "*", path = "/v1/**" } }, ... },
    -- These make new keys, or manage the account.
    deny_rules = {
      { method = "*", path = "/v1/oauth/**" },
      { method = "*", path = "/v1/organizations/**" },
      { method = "*", path = "/api/oauth/claude_cli/create_api_key{,/}" },
    },
  }
end

