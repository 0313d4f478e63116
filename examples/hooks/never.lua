-- Rejects any rule that could reach these domains or their subdomains, also in auto mode.
local forbidden = { "pastebin.com", "transfer.sh", "ngrok.io", "webhook.site" }

local function ends_with(text, ending)
  return ending == "" or text:sub(-#ending) == ending
end

local function may_reach(host, domain)
  -- Of a pattern, only what follows its last wildcard is certain.
  local certain = host:match("[^*?%]}]*$")
  return ends_with("." .. certain, "." .. domain)
    or (certain ~= host and ends_with("." .. domain, certain))
end

return {
  on_proposal = function(p)
    for _, endpoint in ipairs(p.endpoints) do
      for _, domain in ipairs(forbidden) do
        if may_reach(endpoint.host, domain) then
          return "reject", domain .. " is never allowed"
        end
      end
    end
  end,
}
