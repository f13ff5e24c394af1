//! A server's own home and temporary folder, inside the gateway's home.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use ic_policy::Policy;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::servers::Server;
use crate::site::Site;
use crate::tenant::Peer;

const GIT_WAIT: Duration = Duration::from_secs(2);
const SCRATCH_PREFIX: &str = "run-";
const TEMPORARY: &str = "tmp";

pub(crate) struct Private {
    home: PathBuf,
    temporary: PathBuf,
    /// Holds `temporary`, and a fresh home. The sandbox cannot write this folder itself.
    _scratch: TempDir,
    /// A lock on `_scratch`, which tells other gateways that it is in use.
    _in_use: File,
}

impl Private {
    /// Unless `fresh`, the home lasts from run to run. It is not shared between workspaces or named clients.
    pub(super) async fn prepare(server: &Server, fresh: bool) -> io::Result<Self> {
        let (site, roster) = (&server.gateway().site, &server.roster);
        let principal = if roster.peer == Peer::Listener { &*roster.principal } else { "" };
        Self::named(site, &server.offer().policy, &server.config.name, principal, fresh).await
    }

    /// For the command under `run`. Each program has its own home in each workspace.
    pub(crate) async fn of_agent(site: &Site, policy: &Policy, program: &str) -> io::Result<Self> {
        // No server's name holds a control character.
        Self::named(
            site,
            policy,
            &format!("run\n{}", program.rsplit('/').next().unwrap_or(program)),
            "",
            false,
        )
        .await
    }

    async fn named(
        site: &Site,
        policy: &Policy,
        name: &str,
        principal: &str,
        fresh: bool,
    ) -> io::Result<Self> {
        let key = hex::encode(Sha256::digest(format!("{:?}", (name, &site.workspace, principal))));
        let label: String = name.chars().filter(char::is_ascii_alphanumeric).take(24).collect();
        let folder = site.home.servers().join(format!("{label}-{key:.16}"));
        Self::in_folder(site, policy, &folder, fresh).await
    }

    /// Unless `fresh`, the home lasts for as long as `folder` does.
    pub(crate) async fn in_folder(
        site: &Site,
        policy: &Policy,
        folder: &Path,
        fresh: bool,
    ) -> io::Result<Self> {
        let folder = folder.to_owned();
        let create = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        create(&folder)?;
        let scratch = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(&folder)?;
        let in_use = File::open(scratch.path())?;
        // Where this fails for want of locks, so does the sweep.
        let _ = in_use.try_lock();
        let home = if fresh { scratch.path() } else { &folder }.join("home");
        let temporary = scratch.path().join(TEMPORARY);
        create(&temporary)?;
        tokio::task::spawn_blocking(move || sweep(&folder));
        if !home.exists() {
            // Asked first, and written only to a name that is free: another gateway's server may be here by now.
            let identity = git_identity(site).await;
            create(&home)?;
            if let Some((identity, mut file)) = identity.zip(File::create_new(home.join(".gitconfig")).ok()) {
                io::Write::write_all(&mut file, identity.as_bytes())?;
            }
            have_git_ignore_protected_files(policy, &site.workspace, &home)?;
        }
        Ok(Self { home, temporary, _scratch: scratch, _in_use: in_use })
    }

    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    pub(crate) fn temporary(&self) -> &Path {
        &self.temporary
    }

    pub(crate) fn folders(&self) -> [PathBuf; 2] {
        [self.home.clone(), self.temporary.clone()]
    }

    /// Caches follow `HOME`, since no `XDG_*` variable is inherited.
    pub(crate) fn variables(&self) -> [(String, String); 2] {
        [("HOME", &self.home), ("TMPDIR", &self.temporary)]
            .map(|(name, path)| (name.into(), path.display().to_string()))
    }
}

/// Removes the scratch folders of gateways that were killed.
fn sweep(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        // One with no temporary folder yet may be about to be locked.
        if entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX)
            && path.join(TEMPORARY).exists()
            && File::open(&path).is_ok_and(|scratch| scratch.try_lock().is_ok())
        {
            let _ = std::fs::remove_dir_all(path);
        }
    }
}

/// The user's name and address for commits, without the rest of a git config that may hold tokens.
async fn git_identity(site: &Site) -> Option<String> {
    let user_home = &site.environment.user_home;
    [".gitconfig", ".config/git/config"].iter().find(|name| user_home.join(name).is_file())?;
    let mut git = tokio::process::Command::new("git");
    git.args(["config", "--includes", "--get-regexp", r"^user\.(name|email)$"]).current_dir("/");
    git.env_clear().env("HOME", user_home).env("PATH", "/usr/local/bin:/usr/bin:/bin");
    let output = tokio::time::timeout(GIT_WAIT, git.stdin(Stdio::null()).kill_on_drop(true).output())
        .await
        .ok()?
        .ok()?;
    let setting = |line: &str| {
        let (key, value) = line.strip_prefix("user.")?.split_once(' ')?;
        Some(format!("\t{key} = \"{}\"\n", value.replace('\\', r"\\").replace('"', "\\\"")))
    };
    Some(format!(
        "[user]\n{}",
        String::from_utf8_lossy(&output.stdout).lines().filter_map(setting).collect::<String>()
    ))
}

/// Git cannot read a masked file, so `git add .` would fail as a whole.
fn have_git_ignore_protected_files(policy: &Policy, workspace: &Path, home: &Path) -> io::Result<()> {
    let inside = policy.protected_paths().iter().filter_map(|path| path.strip_prefix(workspace).ok());
    let patterns: String = inside.map(|path| format!("/{}\n", path.display())).collect();
    // Each name must be new, for a link there would be some server's doing.
    let created = std::fs::create_dir(home.join(".config"))
        .and_then(|()| std::fs::create_dir(home.join(".config/git")))
        .and_then(|()| File::create_new(home.join(".config/git/ignore")));
    created.map_or(Ok(()), |mut file| io::Write::write_all(&mut file, patterns.as_bytes()))
}
