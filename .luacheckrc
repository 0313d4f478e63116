std = "lua54"
max_line_length = 100
read_globals = { "ultari" }

-- providers/builtin.c puts these parts in front of the profiles that use them.
local parts = {
  "anthropic_api", "claude_binaries", "claude_endpoints", "claude_env", "codex_binaries",
  "copilot_binaries", "copilot_endpoints", "copilot_env", "openai_endpoints",
}
files["providers/builtin"] = { read_globals = parts }
files["providers/builtin/parts"] = { ignore = parts }
