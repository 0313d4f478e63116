local function endpoint(host, method, path)
  return { host = host, port = 443, rules = { { allow = { method = method, path = path } } } }
end

return {
  id = "gemini-login",
  display_name = "Gemini CLI, signed in",
  description = "Google's Gemini CLI, signed in to a Google account inside the sandbox",
  category = "agent",
  inference_capable = true,
  -- The token is good for all of Google Cloud, so no other API of these hosts is allowed.
  endpoints = {
    endpoint("oauth2.googleapis.com", "POST", "/{token,tokeninfo}"),
    endpoint("www.googleapis.com", "GET", "/oauth2/v2/userinfo"),
    endpoint("cloudcode-pa.googleapis.com", "*", "/v1internal{:*,/operations/*}"),
  },
  binaries = { "@node" },
  -- It then takes a pasted code, as no browser can call back into the sandbox.
  env = { NO_BROWSER = "true" },
}
