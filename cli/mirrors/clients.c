#include "cli/mirrors/clients.h"

#define XDG_CONFIG(path) \
    { \
        "XDG_CONFIG_HOME", "~/.config", path \
    }
#define BREW_URLS "homebrew-*-domain|homebrew-*-git-remote"

const struct client clients[] = {
    {
        .preset = "pypi",
        .syntax = CONFIG_INI,
        .files = {{NULL, "/etc/xdg", "/pip/pip.conf"},
                  {NULL, "/etc", "/pip.conf"},
                  {NULL, "~", "/.pip/pip.conf"},
                  XDG_CONFIG("/pip/pip.conf"),
                  {"PIP_CONFIG_FILE", NULL, ""}},
        .inside = ".config/pip/pip.conf",
        .url_settings = "*.index-url|*.extra-index-url",
        .other_settings = "*.trusted-host",
        .prefix = "pip-",
        .url_variables = "pip-index-url|pip-extra-index-url",
        .other_variables = "pip-trusted-host",
        .needs_trusted_host = true,
    },
    {
        .preset = "pypi",
        .syntax = CONFIG_TOML,
        .files = {{NULL, "/etc", "/uv/uv.toml"},
                  XDG_CONFIG("/uv/uv.toml"),
                  {"UV_CONFIG_FILE", NULL, ""}},
        .inside = ".config/uv/uv.toml",
        .url_settings = "*index-url|index.url",
        .other_settings = "index.name|index.default|index.explicit",
        .prefix = "uv-",
        .url_variables = "uv-default-index|uv-index|uv-index-url|uv-extra-index-url",
    },
    {
        .preset = "npm",
        .files = {{"NPM_CONFIG_USERCONFIG", "~/.npmrc", ""}, {"npm_config_userconfig", NULL, ""}},
        .inside = ".npmrc",
        .url_settings = "registry|@*:registry",
        .prefix = "npm-config-",
        .url_variables = "npm-config-registry",
    },
    {
        .preset = "cargo",
        .syntax = CONFIG_TOML,
        .files = {{"CARGO_HOME", "~/.cargo", "/config.toml"},
                  {"CARGO_HOME", "~/.cargo", "/config"}},
        .inside = ".cargo/config.toml",
        .url_settings = "source.*.registry|registries.*.index",
        .other_settings = "source.*.replace-with|registry.default",
        .prefix = "cargo-",
        .url_variables = "cargo-registries-*-index",
        .other_variables = "cargo-registry-default",
        .git = true,
    },
    {
        .preset = "go",
        .files = {XDG_CONFIG("/go/env"), {"GOENV", NULL, ""}},
        .inside = ".config/go/env",
        .url_settings = "goproxy|gosumdb",
        .other_settings = "goprivate|gonoproxy|gonosumdb",
        .prefix = "",
        .url_variables = "goproxy|gosumdb",
        .other_variables = "goprivate|gonoproxy|gonosumdb",
    },
    {
        .preset = "github",
        .url_variables = "github-server-url|github-api-url",
        .other_variables = "gh-host",
        .git = true,
    },
    {.preset = "huggingface", .url_variables = "hf-endpoint"},
    {
        .preset = "brew",
        .files = {{NULL, "/etc", "/homebrew/brew.env"},
                  {NULL, "~", "/.homebrew/brew.env"},
                  XDG_CONFIG("/homebrew/brew.env")},
        .inside = ".homebrew/brew.env",
        .url_settings = BREW_URLS,
        .prefix = "",
        .url_variables = BREW_URLS,
        .git = true,
    },
    {.preset = "apt"},
    {0},
};
