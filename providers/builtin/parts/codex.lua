local codex_binaries = {
  "/usr/bin/codex",
  "/usr/local/bin/codex",
  "**/node_modules/@openai/codex*/vendor/**/codex",
  "**/.codex/packages/**/codex",
  "**/.local/bin/codex",
  "/home/linuxbrew/.linuxbrew/Caskroom/codex/*/**",
  "/home/linuxbrew/.linuxbrew/Cellar/codex/*/bin/codex",
}

