-- Approves a rule if the sandbox's network rules, with it, stay within this policy. It must
-- therefore also cover what the sandbox has already, its providers' rules included.
local boundary = [[
network_policies:
  github:
    binaries: [{path: "/usr/bin/*"}]
    endpoints:
      - {host: api.github.com, port: 443, protocol: rest, access: read-only}
      - {host: "*.githubusercontent.com", port: 443}
]]

return {
  on_proposal = function(p)
    if #p.endpoints == 0 then
      return
    end
    local check = ultari.check_boundary(boundary)
    if check.within then
      return "approve"
    elseif check.exceeds then
      return "reject", "outside the boundary: " .. check.reason
    end
  end,
}
