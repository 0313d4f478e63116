#include "policy/credentials.h"

#include "base/buf.h"

#define FOLDER(group_, name_, ...) \
    { \
        .group = (group_), .name = (name_), .folder = true, __VA_ARGS__ \
    }
#define A_FILE(group_, name_, ...) \
    { \
        .group = (group_), .name = (name_), __VA_ARGS__ \
    }
#define MOVED_BY(variable_) .variable = (variable_)
#define MOVED_INTO(variable_, below_) .variable = (variable_), .below = (below_)

const struct credential_place credential_places[] = {
    FOLDER("ssh", ".ssh"),

    FOLDER("aws", ".aws"),
    A_FILE("aws", ".aws/credentials", MOVED_BY("AWS_SHARED_CREDENTIALS_FILE")),
    A_FILE("aws", ".aws/config", MOVED_BY("AWS_CONFIG_FILE")),
    A_FILE("aws", ".s3cfg"),

    FOLDER("gcloud", ".config/gcloud", MOVED_BY("CLOUDSDK_CONFIG")),
    A_FILE("gcloud", ".config/gcloud/application_default_credentials.json",
           MOVED_BY("GOOGLE_APPLICATION_CREDENTIALS")),
    FOLDER("gcloud", ".gsutil"),
    A_FILE("gcloud", ".boto", MOVED_BY("BOTO_CONFIG")),

    FOLDER("azure", ".azure", MOVED_BY("AZURE_CONFIG_DIR")),
    FOLDER("azure", ".azd", MOVED_BY("AZD_CONFIG_DIR")),

    FOLDER("kubernetes", ".kube"),
    A_FILE("kubernetes", ".kube/config", MOVED_BY("KUBECONFIG")),
    FOLDER("kubernetes", ".minikube"),
    FOLDER("kubernetes", ".config/helm", MOVED_BY("HELM_CONFIG_HOME")),

    FOLDER("docker", ".docker", MOVED_BY("DOCKER_CONFIG")),
    A_FILE("docker", ".dockercfg"),
    A_FILE("docker", ".config/containers/auth.json", MOVED_BY("REGISTRY_AUTH_FILE")),

    FOLDER("gh", ".config/gh", MOVED_BY("GH_CONFIG_DIR")),
    A_FILE("gh", ".config/hub"),

    FOLDER("gnupg", ".gnupg", MOVED_BY("GNUPGHOME")),

    A_FILE("git", ".git-credentials"),
    A_FILE("git", ".config/git/credentials"),
    A_FILE("git", ".netrc", MOVED_BY("NETRC")),
    FOLDER("git", ".git-credential-cache"),
    FOLDER("git", ".cache/git/credential"),
    FOLDER("git", ".gcm"),
    FOLDER("git", ".config/glab-cli", MOVED_BY("GLAB_CONFIG_DIR")),

    A_FILE("registries", ".npmrc", MOVED_BY("NPM_CONFIG_USERCONFIG")),
    A_FILE("registries", ".npmrc", MOVED_BY("npm_config_userconfig")),
    A_FILE("registries", ".yarnrc"),
    A_FILE("registries", ".yarnrc.yml"),
    A_FILE("registries", ".bunfig.toml"),
    A_FILE("registries", ".config/pnpm/rc"),
    A_FILE("registries", ".pypirc"),
    A_FILE("registries", ".pip/pip.conf"),
    A_FILE("registries", ".config/pip/pip.conf", MOVED_BY("PIP_CONFIG_FILE")),
    A_FILE("registries", ".config/pypoetry/auth.toml"),
    A_FILE("registries", ".config/uv/uv.toml"),
    A_FILE("registries", ".condarc", MOVED_BY("CONDARC")),
    FOLDER("registries", ".local/share/uv/credentials"),
    A_FILE("registries", ".cargo/credentials.toml", MOVED_INTO("CARGO_HOME", "credentials.toml")),
    A_FILE("registries", ".cargo/credentials", MOVED_INTO("CARGO_HOME", "credentials")),
    A_FILE("registries", ".gem/credentials"),
    A_FILE("registries", ".local/share/gem/credentials"),
    A_FILE("registries", ".bundle/config"),
    A_FILE("registries", ".m2/settings.xml"),
    A_FILE("registries", ".m2/settings-security.xml"),
    A_FILE("registries", ".gradle/gradle.properties",
           MOVED_INTO("GRADLE_USER_HOME", "gradle.properties")),
    A_FILE("registries", ".composer/auth.json"),
    A_FILE("registries", ".config/composer/auth.json", MOVED_INTO("COMPOSER_HOME", "auth.json")),
    A_FILE("registries", ".nuget/NuGet/NuGet.Config"),
    A_FILE("registries", ".terraformrc", MOVED_BY("TF_CLI_CONFIG_FILE")),
    A_FILE("registries", ".terraform.d/credentials.tfrc.json"),
    A_FILE("registries", ".cache/huggingface/token", MOVED_INTO("HF_HOME", "token")),
    A_FILE("registries", ".cache/huggingface/stored_tokens",
           MOVED_INTO("HF_HOME", "stored_tokens")),

    FOLDER("browsers", ".mozilla"),
    FOLDER("browsers", ".config/mozilla"),
    FOLDER("browsers", ".librewolf"),
    FOLDER("browsers", ".thunderbird"),
    FOLDER("browsers", ".config/google-chrome"),
    FOLDER("browsers", ".config/google-chrome-beta"),
    FOLDER("browsers", ".config/google-chrome-unstable"),
    FOLDER("browsers", ".config/chromium"),
    FOLDER("browsers", ".config/BraveSoftware"),
    FOLDER("browsers", ".config/microsoft-edge"),
    FOLDER("browsers", ".config/vivaldi"),
    FOLDER("browsers", ".config/opera"),
    FOLDER("browsers", "snap/firefox"),
    FOLDER("browsers", "snap/chromium"),
    FOLDER("browsers", ".var/app/org.mozilla.firefox"),
    FOLDER("browsers", ".var/app/com.google.Chrome"),
    FOLDER("browsers", ".var/app/org.chromium.Chromium"),
    FOLDER("browsers", ".var/app/com.brave.Browser"),

    FOLDER("keyrings", ".local/share/keyrings"),
    FOLDER("keyrings", ".local/share/kwalletd"),
    FOLDER("keyrings", ".local/share/python_keyring"),
    FOLDER("keyrings", ".password-store", MOVED_BY("PASSWORD_STORE_DIR")),
    FOLDER("keyrings", ".config/op"),
    FOLDER("keyrings", ".config/1Password"),
    FOLDER("keyrings", ".config/Bitwarden"),
    FOLDER("keyrings", ".config/Bitwarden CLI"),
    FOLDER("keyrings", ".config/sops/age"),
    A_FILE("keyrings", ".vault-token"),

    A_FILE("databases", ".pgpass", MOVED_BY("PGPASSFILE")),
    A_FILE("databases", ".my.cnf"),
    A_FILE("databases", ".mylogin.cnf"),

    A_FILE(AGENTS_GROUP, ".claude/.credentials.json",
           MOVED_INTO("CLAUDE_CONFIG_DIR", ".credentials.json")),
    A_FILE(AGENTS_GROUP, ".claude.json", MOVED_INTO("CLAUDE_CONFIG_DIR", ".claude.json")),
    A_FILE(AGENTS_GROUP, ".claude.json.backup"),
    FOLDER(AGENTS_GROUP, ".claude/backups", MOVED_INTO("CLAUDE_CONFIG_DIR", "backups")),
    A_FILE(AGENTS_GROUP, ".codex/auth.json", MOVED_INTO("CODEX_HOME", "auth.json")),
    A_FILE(AGENTS_GROUP, ".copilot/config.json", MOVED_INTO("COPILOT_HOME", "config.json")),
    FOLDER(AGENTS_GROUP, ".config/github-copilot"),
    A_FILE(AGENTS_GROUP, ".gemini/oauth_creds.json"),
    A_FILE(AGENTS_GROUP, ".gemini/.env"),
    {0},
};

const struct credential_place startup_places[] = {
    A_FILE("", ".profile"),
    A_FILE("", ".bashrc"),
    A_FILE("", ".bash_profile"),
    A_FILE("", ".bash_login"),
    A_FILE("", ".bash_logout"),
    A_FILE("", ".bash_aliases"),
    A_FILE("", ".bash_completion"),
    FOLDER("", ".bashrc.d"),
    A_FILE("", ".zshenv", MOVED_INTO("ZDOTDIR", ".zshenv")),
    A_FILE("", ".zprofile", MOVED_INTO("ZDOTDIR", ".zprofile")),
    A_FILE("", ".zshrc", MOVED_INTO("ZDOTDIR", ".zshrc")),
    A_FILE("", ".zlogin", MOVED_INTO("ZDOTDIR", ".zlogin")),
    A_FILE("", ".zlogout", MOVED_INTO("ZDOTDIR", ".zlogout")),
    FOLDER("", ".oh-my-zsh"),
    FOLDER("", ".config/fish"),
    A_FILE("", ".cshrc"),
    A_FILE("", ".tcshrc"),
    A_FILE("", ".kshrc"),
    A_FILE("", ".inputrc"),
    A_FILE("", ".cargo/env"),
    A_FILE("", ".cargo/config.toml"),
    A_FILE("", ".pam_environment"),
    A_FILE("", ".xprofile"),
    A_FILE("", ".xinitrc"),
    A_FILE("", ".xsession"),
    A_FILE("", ".xsessionrc"),
    FOLDER("", ".config/autostart"),
    FOLDER("", ".config/environment.d"),
    FOLDER("", ".config/systemd"),
    FOLDER("", ".local/share/systemd"),
    FOLDER("", ".local/share/applications"),
    FOLDER("", ".config/direnv"),
    FOLDER("", ".local/share/direnv"),
    A_FILE("", ".gitconfig", MOVED_BY("GIT_CONFIG_GLOBAL")),
    FOLDER("", ".config/git"),
    A_FILE("", ".ripgreprc", MOVED_BY("RIPGREP_CONFIG_PATH")),
    A_FILE("", ".tmux.conf"),
    FOLDER("", ".config/tmux"),
    A_FILE("", ".vimrc"),
    FOLDER("", ".vim"),
    FOLDER("", ".config/nvim"),
    A_FILE("", ".emacs"),
    FOLDER("", ".emacs.d"),
    FOLDER("", ".vscode"),
    FOLDER("", ".config/Code/User"),
    A_FILE("", ".mcp.json"),
    A_FILE("", ".claude/settings.json", MOVED_INTO("CLAUDE_CONFIG_DIR", "settings.json")),
    A_FILE("", ".codex/config.toml", MOVED_INTO("CODEX_HOME", "config.toml")),
    A_FILE("", ".codex/hooks.json", MOVED_INTO("CODEX_HOME", "hooks.json")),
    A_FILE("", ".gemini/settings.json"),
    A_FILE("", ".srt-settings.json"),
    FOLDER("", "bin"),
    FOLDER("", ".local/bin"),
    {0},
};

bool credential_group_exists(struct str name)
{
    const struct credential_place *place = credential_places;
    while (place->group && !str_eq(name, str_from(place->group)))
        place++;
    return place->group != NULL;
}

const char *credential_group_names(struct arena *arena)
{
    AUTO_BUF struct buf names = {0};
    for (const struct credential_place *place = credential_places; place->group; place++)
        if (!names.len || strcmp(place->group, place[-1].group) != 0)
            buf_printf(&names, "%s%s", names.len ? ", " : "", place->group);
    return arena_cstr(arena, buf_str(&names));
}
