//! A snapshot of what the process was started with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fmt, io};

#[derive(Clone)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    pub user_home: PathBuf,
    pub current_dir: PathBuf,
}

impl Environment {
    /// Variables that are not UTF-8 are left out.
    pub fn capture() -> io::Result<Self> {
        let current_dir = env::current_dir()?;
        let user_home = env::home_dir().ok_or_else(|| io::Error::other("no home folder; set HOME"))?;
        let variables = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        Ok(Self { variables, user_home: current_dir.join(user_home), current_dir })
    }

    /// The variable's value, unless it is unset or empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Expands a leading `~` and joins a relative path to `base`. Links and `..` are left to the kernel.
    pub fn absolute(&self, path: impl AsRef<Path>, base: &Path) -> PathBuf {
        let path = path.as_ref();
        let joined =
            path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| self.user_home.join(rest));
        joined.components().collect()
    }
}

/// Leaves out the variables, which hold secrets.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment")
            .field("user_home", &self.user_home)
            .field("current_dir", &self.current_dir)
            .finish_non_exhaustive()
    }
}
