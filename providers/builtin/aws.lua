-- These hand out new keys or tokens, by actions that a path does not tell apart.
local minting = {
  codeartifact = true,
  ["cognito-identity"] = true,
  ecr = true,
  ["eks-auth"] = true,
  iam = true,
  oidc = true,
  rolesanywhere = true,
  signin = true,
  sso = true,
  sts = true,
}

local function endpoint(host, service, region)
  return {
    host = host .. ".amazonaws.com",
    port = 443,
    protocol = "rest",
    access = "full",
    allow_encoded_slash = true,
    credential_signing = "sigv4",
    signing_service = service:match("^bedrock") or service,
    signing_region = region,
  }
end

local function endpoints(services, region)
  local list = {}
  for service in services:gmatch("[^,%s]+") do
    if minting[service] or not service:match("^[a-z][a-z0-9-]*$") then
      error(("the service '%s' is refused; name ones that make no new keys"):format(service), 0)
    end
    list[#list + 1] = endpoint(service .. "." .. region, service, region)
    if service == "s3" then
      list[#list + 1] = endpoint("*.s3." .. region, service, region)
    end
    if service == "s3" and region == "us-east-1" then
      list[#list + 1] = endpoint("s3", service, region)
      list[#list + 1] = endpoint("*.s3", service, region)
    end
  end
  return list
end

-- The proxy drops this header and signs afresh, so no value is ever swapped in.
local function credential(name, required)
  return {
    name = name,
    env_vars = { "AWS_" .. name:upper() },
    required = required,
    auth_style = "header",
    header_name = "x-amz-security-token",
  }
end

local function saved_keys(profile)
  local keys, section = {}, nil
  for line in (ultari.read("~/.aws/credentials") or ""):gmatch("[^\r\n]+") do
    section = line:match("^%s*%[%s*(.-)%s*%]") or section
    local name, value = line:match("^%s*(aws_[%w_]+)%s*=%s*(%S+)")
    if name and section == profile then
      keys[name] = value
    end
  end
  return keys
end

local usual_services, usual_region = "s3,bedrock-runtime", "us-east-1"

return {
  id = "aws",
  display_name = "AWS",
  description = "S3 and Bedrock, or --config services=A,B, in --config region=REGION",
  credentials = {
    credential("access_key_id", true),
    credential("secret_access_key", true),
    credential("session_token", false),
  },
  discovery = { credentials = { "access_key_id", "secret_access_key", "session_token" } },
  endpoints = endpoints(usual_services, usual_region),
  binaries = {
    "@curl",
    "@node",
    "@python",
    "/usr/local/bin/aws",
    "**/aws-cli/v2/*/dist/aws",
  },
  capabilities = { env = { "AWS_PROFILE" }, files = { "~/.aws/credentials" } },

  configure = function(ctx)
    local region = ctx.config.region or usual_region
    if not region:match("^[a-z]+[a-z-]*%d+$") then
      error("that is not a region; write it like eu-west-1", 0)
    end
    return {
      endpoints = endpoints(ctx.config.services or usual_services, region),
      env = { AWS_REGION = region, AWS_DEFAULT_REGION = region },
    }
  end,

  discover = function(ctx)
    if not ultari.env("AWS_ACCESS_KEY_ID") then
      local keys = saved_keys(ctx.config.profile or ultari.env("AWS_PROFILE") or "default")
      return {
        AWS_ACCESS_KEY_ID = keys.aws_access_key_id,
        AWS_SECRET_ACCESS_KEY = keys.aws_secret_access_key,
        AWS_SESSION_TOKEN = keys.aws_session_token,
      }
    end
  end,
}
