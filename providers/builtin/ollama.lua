local function allow(method, path)
  return { allow = { method = method, path = path } }
end

-- Pulling and pushing models would let the sandbox reach any host through the server.
return {
  id = "ollama",
  display_name = "Ollama",
  description = "Run the models of an Ollama server, on this host unless base_url says otherwise",
  category = "inference",
  inference_capable = true,
  base_url = { url = "http://host.openshell.internal:11434", env_vars = { "OLLAMA_HOST" } },
  endpoints = {
    {
      host = "host.openshell.internal",
      port = 11434,
      rules = {
        allow("GET", "/**"),
        allow("HEAD", "/**"),
        allow("POST", "/api/{chat,generate,embed,embeddings,show}"),
        allow("POST", "/v1/**"),
      },
    },
  },
  binaries = {
    "@curl",
    "@node",
    "@python",
    "/usr/bin/ollama",
    "/usr/local/bin/ollama",
    "/home/linuxbrew/.linuxbrew/Cellar/ollama/*/**/ollama",
  },
  env = { OLLAMA_HOST = "http://host.openshell.internal:11434" },
  capabilities = { hosts = { "@endpoints" } },

  verify = function(ctx)
    local reply = ultari.https({ url = ctx.base_url .. "/api/version" })
    return reply.status == 200, "the server answered " .. reply.status
  end,
}
