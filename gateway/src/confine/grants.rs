//! Derives what the kernel lets a process touch from the policy, so that a link swapped after a check
//! leads nowhere that the policy would not have allowed.

use std::path::{Path, PathBuf};

use ic_config::SandboxConfig;
use ic_policy::{Grant, Policy};
use ic_sandbox::{Approved, Confinement, Network};

use super::reach::real;
use super::tracked::is_in_git;
use crate::site::Site;

pub(crate) struct Grants {
    confinement: Confinement,
    /// No grant opens these. The user's home is hidden too, but yields to a grant.
    sealed: Vec<PathBuf>,
    user_home: PathBuf,
}

impl Grants {
    pub(crate) fn new(site: &Site, policy: &Policy, config: &SandboxConfig, from_rules: Vec<Grant>) -> Self {
        let (user_home, workspace) = (real(&site.environment.user_home), &site.workspace);
        // Naming a missing file would make those later created beside it unreadable.
        let protected =
            policy.protected_paths().iter().filter(|path| **path != site.executable && path.exists());
        let (in_git, protected): (Vec<_>, Vec<_>) = protected.partition(|path| is_in_git(workspace, path));
        let denied = config.deny_read.iter().filter(|path| !user_home.starts_with(real(path)));
        let mut sealed: Vec<_> = protected
            .into_iter()
            .chain(policy.credential_stores())
            .chain(denied)
            .map(|path| real(path))
            .collect();
        let confinement = Confinement {
            tier: site.options.sandbox.sandbox_tier.into(),
            hidden: sealed.iter().chain(&config.deny_read).cloned().collect(),
            // Whoever can write there can approve their own calls.
            must_hide: vec![site.home.root().to_owned()],
            read_only: config.deny_write.iter().chain(in_git.iter().copied()).cloned().collect(),
            ..Confinement::default()
        };
        sealed.extend(in_git.into_iter().cloned());
        let mut grants = Self { confinement, sealed, user_home };
        // In a container the home may be `/`.
        if grants.user_home.parent().is_some() {
            grants.confinement.hidden.push(grants.user_home.clone());
        }
        let (to_write, to_read): (Vec<_>, Vec<_>) = from_rules.into_iter().partition(|grant| grant.write);
        grants.let_read(config.allow_read.iter().cloned().chain(to_read.into_iter().map(|grant| grant.path)));
        grants.let_write(
            config.allow_write.iter().cloned().chain(to_write.into_iter().map(|grant| grant.path)),
        );
        if policy.workspace_read_only() {
            grants.confinement.readable.push(workspace.clone());
            grants.confinement.read_only.push(workspace.clone());
            grants.confinement.write.retain(|path| !real(path).starts_with(workspace));
        } else {
            grants.confinement.write.push(workspace.clone());
        }
        // The host runs these.
        for path in [site.executable.clone(), workspace.join(".git/hooks")] {
            if path.exists() && grants.may_be_written(&path) {
                grants.confinement.read_only.push(path);
            }
        }
        grants
    }

    pub(crate) fn let_read(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        let paths = self.unsealed(paths);
        self.confinement.readable.extend(paths);
    }

    /// An installed package lies inside the gateway's home, which no other grant opens.
    pub(super) fn let_read_install(&mut self, folder: Option<PathBuf>) {
        self.confinement.readable.extend(folder);
    }

    pub(crate) fn let_write(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        let paths = self.unsealed(paths);
        self.confinement.write.extend(paths);
    }

    /// Folders in which another sandbox could have planted a link.
    pub(crate) fn note_other_writers(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.confinement.written_by_others.extend(paths);
    }

    /// The list of known hosts holds no secret, and ssh cannot do without it.
    pub(crate) fn let_use_ssh_agent(&mut self, socket: PathBuf) {
        self.confinement.unix_sockets.push(socket);
        self.confinement.readable.push(self.user_home.join(".ssh/known_hosts"));
    }

    /// Whether any sandbox of this gateway may be able to change what `path` leads to.
    pub(crate) fn may_be_written(&self, path: &Path) -> bool {
        let mut writable = self.confinement.write.iter().chain(&self.confinement.written_by_others);
        writable.any(|folder| path.starts_with(folder) || real(path).starts_with(real(folder)))
    }

    /// Takes away all writing but to the approved names. What was writable stays readable.
    pub(crate) fn narrow_to(&mut self, approved: &[Approved]) {
        let written = std::mem::take(&mut self.confinement.write);
        self.confinement.written_by_others.extend(written.iter().cloned());
        self.confinement.readable.extend(written);
        self.confinement.approved = approved.to_vec();
    }

    /// `private` folders are the process's own, and lie inside the gateway's home.
    pub(crate) fn into_confinement(
        mut self,
        private: impl IntoIterator<Item = PathBuf>,
        network: Network,
    ) -> Confinement {
        self.confinement.write.extend(private);
        Confinement { network, ..self.confinement }
    }

    fn unsealed(&mut self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
        let is_open = |path: &PathBuf| !self.sealed.iter().any(|sealed| real(path).starts_with(sealed));
        let paths: Vec<_> = paths.into_iter().filter(is_open).collect();
        // On a tie the hiding would win, and a grant of the whole home would have no effect.
        if paths.contains(&self.user_home) {
            self.confinement.hidden.retain(|hidden| *hidden != self.user_home);
        }
        paths
    }
}
