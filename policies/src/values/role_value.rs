//! One resolved value of a call, and what a pass through the rules is about.

use std::path::Path;

use super::address::Address;
use crate::Role;

/// One value in one role.
#[derive(Debug, Clone)]
pub(crate) struct RoleValue {
    pub role: Role,
    pub text: String,
    /// For URL roles.
    pub address: Option<Address>,
    /// A path that, if it is a folder, is moved, copied or deleted with all that it holds.
    pub tree: bool,
    /// False for another name of a judged value, such as a link on the way to it. Only protected paths
    /// and guards look at those.
    pub judged: bool,
    /// A path that the host executes, whatever it is called.
    pub host_executed: bool,
    pub env_file: bool,
}

impl RoleValue {
    pub(crate) fn new(role: Role, text: String) -> Self {
        Self { role, text, address: None, tree: false, judged: true, host_executed: false, env_file: false }
    }

    pub(crate) fn path(&self) -> &Path {
        Path::new(&self.text)
    }
}

/// What one pass through the rules decides.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// The call as a whole.
    Call,
    /// A role whose argument was left out.
    Role(Role),
    Value(&'a RoleValue),
}

impl Subject<'_> {
    pub(crate) fn role(self) -> Option<Role> {
        match self {
            Self::Call => None,
            Self::Role(role) => Some(role),
            Self::Value(item) => Some(item.role),
        }
    }
}
