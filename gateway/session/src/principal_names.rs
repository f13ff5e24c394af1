//! The names of the principals that the gateway has without any setting.

/// The command that `run` or `start` confines, or that uses `--proxy-listen`.
pub const AGENT_PRINCIPAL: &str = "agent";
/// Whoever holds the main token, and everyone under `--no-auth`.
pub const MAIN_PRINCIPAL: &str = "http";
/// The client that started the gateway.
pub const STDIO_PRINCIPAL: &str = "stdio";
/// One of the gateway's own commands, such as `call`.
pub const CLI_PRINCIPAL: &str = "cli";

/// A Unix listener's principal is named after its address.
pub fn is_unix_principal(name: &str) -> bool {
    name.starts_with("unix:")
}

pub(crate) fn is_built_in_principal(name: &str) -> bool {
    [AGENT_PRINCIPAL, MAIN_PRINCIPAL, STDIO_PRINCIPAL, CLI_PRINCIPAL].contains(&name)
        || is_unix_principal(name)
}
