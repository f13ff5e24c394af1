//! What a server list is loaded against.

use std::path::Path;

use crate::{Environment, Settings};

#[derive(Debug, Clone, Copy)]
pub struct LoadContext<'a> {
    pub environment: &'a Environment,
    /// An absolute path.
    pub workspace: &'a Path,
    pub settings: &'a Settings,
    pub own_executable: &'a Path,
}
