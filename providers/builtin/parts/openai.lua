local openai_endpoints = {
  {
    host = "api.openai.com",
    port = 443,
    rules = {
      { allow = { method = "*", path = "/v1/**" } },
    },
    -- These make new keys, or manage the account.
    deny_rules = {
      { method = "*", path = "/v1/organization/**" },
      { method = "*", path = "/v1/realtime/client_secrets{,/}" },
      { method = "*", path = "/v1/realtime/*/client_secrets{,/}" },
      { method = "*", path = "/v1/realtime/*sessions{,/}" },
      { method = "*", path = "/v1/chatkit/sessions{,/}" },
    },
  },
}

