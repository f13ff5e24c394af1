//! The clients that setup knows, and where each keeps its servers.

use std::fmt;
use std::path::PathBuf;

use ic_config::LoadContext;
use ic_config::entries::Dialect;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ClientKind {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[serde(rename = "vscode")]
    VsCode,
    Gemini,
    Goose,
    Codex,
}

/// A file in which a client may keep servers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Location {
    pub(crate) client: ClientKind,
    pub(crate) path: PathBuf,
    /// The project that the file belongs to. `None` for the user's own file.
    pub(crate) project: Option<PathBuf>,
}

impl ClientKind {
    pub const ALL: [Self; 7] = [
        Self::ClaudeCode,
        Self::ClaudeDesktop,
        Self::Cursor,
        Self::VsCode,
        Self::Gemini,
        Self::Goose,
        Self::Codex,
    ];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::ClaudeDesktop => "claude-desktop",
            Self::Cursor => "cursor",
            Self::VsCode => "vscode",
            Self::Gemini => "gemini",
            Self::Goose => "goose",
            Self::Codex => "codex",
        }
    }

    pub(crate) fn dialect(self) -> Dialect {
        match self {
            Self::ClaudeCode => Dialect::ClaudeCode,
            Self::ClaudeDesktop => Dialect::ClaudeDesktop,
            Self::Cursor => Dialect::Cursor,
            Self::VsCode => Dialect::VsCode,
            Self::Gemini => Dialect::Gemini,
            Self::Goose => Dialect::Goose,
            Self::Codex => Dialect::Codex,
        }
    }

    pub(crate) fn user_file(self, context: &LoadContext<'_>) -> PathBuf {
        let environment = context.environment;
        let folder = |variable, default| {
            environment.absolute(environment.get(variable).unwrap_or(default), context.workspace)
        };
        let config = folder("XDG_CONFIG_HOME", "~/.config");
        match self {
            Self::ClaudeCode => folder("CLAUDE_CONFIG_DIR", "~").join(".claude.json"),
            Self::ClaudeDesktop => config.join("Claude/claude_desktop_config.json"),
            Self::Cursor => environment.user_home.join(".cursor/mcp.json"),
            Self::VsCode => config.join("Code/User/mcp.json"),
            Self::Gemini => folder("GEMINI_CLI_HOME", "~").join(".gemini/settings.json"),
            Self::Goose => config.join("goose/config.yaml"),
            Self::Codex => folder("CODEX_HOME", "~/.codex").join("config.toml"),
        }
    }

    pub(crate) fn locations(self, context: &LoadContext<'_>) -> Vec<Location> {
        let project_file = match self {
            Self::ClaudeCode => Some(".mcp.json"),
            Self::Cursor => Some(".cursor/mcp.json"),
            Self::VsCode => Some(".vscode/mcp.json"),
            Self::Gemini => Some(".gemini/settings.json"),
            Self::Codex => Some(".codex/config.toml"),
            Self::ClaudeDesktop | Self::Goose => None,
        };
        let folder = context.workspace;
        let is_project = !context.environment.user_home.starts_with(folder);
        let user = Location { client: self, path: self.user_file(context), project: None };
        let project = project_file
            .map(|file| Location { client: self, path: folder.join(file), project: Some(folder.to_owned()) })
            .filter(|project| is_project && project.path != user.path);
        [user].into_iter().chain(project).collect()
    }
}

impl fmt::Display for ClientKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Cursor => "Cursor",
            Self::VsCode => "VS Code",
            Self::Gemini => "Gemini CLI",
            Self::Goose => "Goose",
            Self::Codex => "Codex",
        })
    }
}
