//! A repository with a home of its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ic_guarded::HostExecuted;
use tempfile::TempDir;

pub(crate) struct Project {
    _top: TempDir,
    pub home: PathBuf,
    pub workspace: PathBuf,
}

impl Project {
    pub(crate) fn new() -> Self {
        let top = TempDir::new().unwrap();
        let real = top.path().canonicalize().unwrap();
        let project = Self { home: real.join("home"), workspace: real.join("project"), _top: top };
        fs::create_dir(&project.home).unwrap();
        fs::create_dir(&project.workspace).unwrap();
        project.sh("git config --global user.name A; git config --global user.email a@example.com
            git config --global protocol.file.allow always
            git init -q -b main; echo one > file; git add file; git commit -qm one");
        project
    }

    pub(crate) fn sh(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.workspace).env_clear();
        shell.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &self.home);
        let output = shell.env("GIT_CONFIG_NOSYSTEM", "1").output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub(crate) fn host(&self) -> HostExecuted {
        HostExecuted::new(&self.workspace).with_home(&self.home)
    }

    pub(crate) fn covers(&self, path: &str) -> bool {
        self.host().covers(&self.workspace.join(path))
    }

    pub(crate) fn leads_to(&self, path: &str) -> bool {
        self.host().leads_to(&self.workspace.join(path))
    }

    /// The files that the script changes in a way that needs approval.
    pub(crate) fn asks(&self, script: &str) -> Vec<String> {
        let before = files(&self.workspace);
        self.sh(script);
        let (after, host) = (files(&self.workspace), self.host());
        let paths = after.keys().chain(before.keys().filter(|path| !after.contains_key(*path)));
        let asked = paths.filter(|path| {
            let [old, new] = [&before, &after].map(|files| files.get(*path).map(Vec::as_slice));
            host.covers(path) && !host.is_harmless(path, old, new)
        });
        asked.map(|path| path.strip_prefix(&self.workspace).unwrap().display().to_string()).collect()
    }
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(
            |path| {
                if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() }
            },
        )
        .collect()
}
