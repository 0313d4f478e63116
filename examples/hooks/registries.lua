-- Approves reading from public package registries. Everything else is left to a person.
local registries = {
  ["pypi.org"] = true,
  ["files.pythonhosted.org"] = true,
  ["index.crates.io"] = true,
  ["static.crates.io"] = true,
  ["rubygems.org"] = true,
  ["index.rubygems.org"] = true,
  ["repo.maven.apache.org"] = true,
  ["repo1.maven.org"] = true,
  -- Add the hosts that your other package managers are configured to use.
}

return {
  on_proposal = function(p)
    if #p.endpoints == 0 then
      return
    end
    for _, endpoint in ipairs(p.endpoints) do
      if not registries[endpoint.host] or endpoint.port ~= 443 then
        return
      end
    end
    return "approve", { read_only = true }
  end,
}
