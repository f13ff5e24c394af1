//! Writes the user's git settings into a sandbox's home, anew for each run.
//!
//! The sandbox may have put anything in that home. So each file lies directly in it, and replaces what has its name.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use ic_audit::Redactor;
use ic_base::files::{PRIVATE, read_plain, read_start, replace_unsynced};
use ic_confine::PathTrust;
use ic_guarded::{GitSetting, parse_git_config};
use ic_session::Location;

use crate::credentials::without_credentials;
use crate::ignore::{escaped, patterns_for, patterns_for_all_but};
use crate::remotes::Remote;
use crate::repository::Repository;
use crate::settings::{last_value, name_of, render, setting};

/// The password that git is given for the project's remotes. It means nothing anywhere but in the sandbox's own proxy.
pub const FAKE_LOGIN: &str = "icfake-git-login";

const MAX_FILE_BYTES: u64 = 4 << 20;
/// The settings that name a file which git only reads. The sandbox gets a copy.
const COPIED: [&str; 7] = [
    "blame.ignorerevsfile",
    "commit.template",
    "core.attributesfile",
    "diff.orderfile",
    "gpg.ssh.allowedsignersfile",
    "gpg.ssh.revocationfile",
    "mailmap.file",
];
/// The settings that name a folder of hooks, which the sandbox reads where it is.
pub(crate) const HOOK_FOLDERS: [&str; 2] = ["core.hookspath", "init.templatedir"];
/// The keys whose values add up. Of any other only the last counts, and `git config --global` cannot replace several.
const LISTS: [&str; 12] = [
    "directory",
    "displayref",
    "event",
    "excludedecoration",
    "fetch",
    "hiderefs",
    "insteadof",
    "push",
    "pushinsteadof",
    "pushoption",
    "rewriteref",
    "suffix",
];
/// The lines of an SSH config that only say where a host is.
const SSH_HOST_KEYWORDS: [&str; 5] = ["host", "hostkeyalias", "hostname", "port", "user"];
const NO_LOGIN: &str = "!f() { [ $1 != get ] || echo \"ic-gateway: only the remotes that you gave this project get \
                        your login. To add one, run outside the sandbox: git config --global --add ic-gateway.remote \
                        URL\" >&2; }; f";

pub struct SandboxHome<'a> {
    pub on_host: &'a Path,
    /// What the sandbox calls it.
    pub inside: &'a Path,
    pub in_container: bool,
}

/// All that the files are made from.
pub(crate) struct HomeFiles<'a> {
    pub(crate) home: &'a SandboxHome<'a>,
    pub(crate) location: &'a Location,
    pub(crate) places: &'a PathTrust,
    pub(crate) repository: Option<&'a Repository>,
    /// The folders that the sandbox can read, and the files in them that it cannot.
    pub(crate) shown: &'a [PathBuf],
    pub(crate) protected: &'a [PathBuf],
}

impl HomeFiles<'_> {
    pub(crate) fn write_config(
        &self,
        users: &[GitSetting],
        remotes: &[Remote],
        redactor: &Redactor,
    ) -> io::Result<()> {
        let ours =
            [self.named_files(users)?, self.programs()?, logins(remotes), self.ignored(users)?].concat();
        let mut seen: HashSet<_> = ours.iter().map(|(name, _)| name.clone()).collect();
        // This is another name for `gpg.program`.
        seen.insert("gpg.openpgp.program".into());
        let mut settings = without_credentials(users, redactor);
        settings.reverse();
        settings.retain(|it| LISTS.contains(&&*it.key) || seen.insert(name_of(it)));
        settings.reverse();
        settings.extend(ours.iter().filter_map(|(name, value)| setting(name, value)));

        let config = [render(&settings), render(&self.set_inside(&settings))].concat();
        self.write("given", render(&settings), PRIVATE)?;
        replace_unsynced(&self.home.on_host.join(".gitconfig"), config, PRIVATE)
    }

    /// What `git config --global` added in earlier runs. It lasts unless the user has a value for the same key.
    fn set_inside(&self, given_now: &[GitSetting]) -> Vec<GitSetting> {
        let read = |name| parse_git_config(&read_plain(&self.home.on_host.join(name), MAX_FILE_BYTES).ok()?);
        let (mut settings, given_before) = (read(".gitconfig").unwrap_or_default(), read(".gitconfig-given"));
        let names: HashSet<_> = given_now.iter().chain(given_before.iter().flatten()).map(name_of).collect();
        // A new home starts with a name and an address, which no `includeIf` has had a say in.
        let is_first_identity =
            |it: &GitSetting| given_before.is_none() && matches!(it.name(), ("user", "name" | "email"));
        settings.retain(|it| !names.contains(&name_of(it)) && !is_first_identity(it));
        settings
    }

    /// The settings that name files outside the workspace, as they must be inside.
    fn named_files(&self, users: &[GitSetting]) -> io::Result<Vec<(String, String)>> {
        let mut named = Vec::new();
        for name in COPIED {
            if let Some(path) = self.path_in(users, name) {
                let copy = self.read(&path).map(|content| self.write(name, content, PRIVATE)).transpose()?;
                named.push((name.into(), copy.unwrap_or_else(|| self.inside(&path))));
            }
        }
        for name in HOOK_FOLDERS {
            named.extend(self.path_in(users, name).map(|path| (name.into(), self.inside(&path))));
        }
        // Given the public half, `ssh-keygen` has the agent sign.
        let key = self.path_in(users, "user.signingkey");
        let public = key.map(|key| {
            if key.extension().is_some_and(|it| it == "pub") { key } else { key.with_added_extension("pub") }
        });
        if let Some(public) = public.and_then(|path| self.read(&path)) {
            named.push(("user.signingkey".into(), self.write("signing-key.pub", public, PRIVATE)?));
        }
        Ok(named)
    }

    /// The user's ignore file, with patterns before it for what the sandbox cannot read.
    fn ignored(&self, users: &[GitSetting]) -> io::Result<Vec<(String, String)>> {
        const NAME: &str = "core.excludesfile";
        let (workspace, path) = (&self.location.workspace, self.path_in(users, NAME));
        let content = path.as_ref().and_then(|path| self.read(path)).unwrap_or_default();
        let write = |name, ours: String| self.write(name, [ours.as_bytes(), &content].concat(), PRIVATE);
        let everywhere = match (&path, last_value(users, NAME)) {
            (Some(path), _) if !self.places.follow(path).trusted => self.inside(path),
            (None, Some(relative)) if !relative.is_empty() => relative,
            _ => write("ignore", patterns_for(workspace, self.protected))?,
        };
        let mut settings = vec![(NAME.into(), everywhere)];
        if let Some(Repository { top, git_folder, .. }) = self.repository.filter(|it| it.top != *workspace) {
            let patterns = patterns_for_all_but(top, self.shown) + &patterns_for(top, self.protected);
            let here = render(&Vec::from_iter(setting(NAME, &write("project-ignore", patterns)?)));
            let condition = format!("includeif.gitdir:{}.path", escaped(git_folder));
            settings.push((condition, self.write("project", here, PRIVATE)?));
            // In a container, the engine makes the folders above a mount as root.
            settings.push(("safe.directory".into(), top.to_string_lossy().into_owned()));
        }
        Ok(settings)
    }

    fn programs(&self) -> io::Result<Vec<(String, String)>> {
        let script = |name, text: &str| self.write(name, text, 0o700);
        let signer = |name| script(name, include_str!("../scripts/sign.sh"));
        script("tunnel", include_str!("../scripts/tunnel.bash"))?;
        let ssh = script("ssh", include_str!("../scripts/ssh.sh"))?;
        Ok(vec![
            ("gpg.program".into(), signer("gpg")?),
            ("gpg.x509.program".into(), signer("gpgsm")?),
            ("gpg.ssh.program".into(), signer("ssh-keygen")?),
            ("core.sshcommand".into(), shlex::try_quote(&ssh).map_err(io::Error::other)?.into_owned()),
            ("ssh.variant".into(), "ssh".into()),
        ])
    }

    /// What ssh needs beside an agent: the user's known hosts, and their names for hosts.
    pub(crate) fn write_ssh_files(&self) -> io::Result<()> {
        let read = |name| self.read(&self.places.user_home.join(".ssh").join(name)).unwrap_or_default();
        let (mut hosts, mut is_in_match) = (String::new(), false);
        for line in String::from_utf8_lossy(&read("config")).lines().map(str::trim) {
            let keyword = line.split([' ', '\t', '=']).next().unwrap_or_default().to_ascii_lowercase();
            is_in_match = keyword == "match" || is_in_match && keyword != "host";
            if !is_in_match && SSH_HOST_KEYWORDS.contains(&&*keyword) {
                hosts.extend([line, "\n"]);
            }
        }
        self.write("ssh-hosts", hosts, PRIVATE)?;
        self.write("known-hosts", read("known_hosts"), PRIVATE).map(drop)
    }

    /// The file that a setting names, or that git reads without one. `None` for a relative path, which needs no change.
    pub(crate) fn path_in(&self, users: &[GitSetting], name: &str) -> Option<PathBuf> {
        let environment = &self.location.environment;
        let usual =
            |file| format!("{}/git/{file}", environment.get("XDG_CONFIG_HOME").unwrap_or("~/.config"));
        let value = last_value(users, name).or_else(|| match name {
            "core.excludesfile" => Some(usual("ignore")),
            "core.attributesfile" => Some(usual("attributes")),
            _ => None,
        })?;
        let path = environment.absolute(value, Path::new(""));
        let is_wanted = path.is_absolute() && (last_value(users, name).is_some() || path.exists());
        is_wanted.then_some(path)
    }

    /// `None` if a sandbox could have chosen the file that the path leads to.
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        ic_confine::follow_users_links(self.location, path)?;
        let followed = Some(self.places.follow(path)).filter(|it| it.trusted)?;
        read_start(&followed.real, MAX_FILE_BYTES).ok()
    }

    /// What the sandbox calls a path of the host's. Whether it may read it is for the sandbox to say.
    fn inside(&self, path: &Path) -> String {
        let real = self.places.follow(path).real;
        let moved = self.location.options.agent_workspace.as_ref().filter(|_| self.home.in_container);
        let moved =
            moved.zip(real.strip_prefix(&self.location.workspace).ok()).map(|(top, rest)| top.join(rest));
        moved.unwrap_or(real).to_string_lossy().into_owned()
    }

    /// Returns what the sandbox calls the file.
    fn write(&self, name: &str, content: impl AsRef<[u8]>, mode: u32) -> io::Result<String> {
        let name = format!(".gitconfig-{name}");
        replace_unsynced(&self.home.on_host.join(&name), content, mode)?;
        Ok(self.home.inside.join(name).to_string_lossy().into_owned())
    }
}

/// Helpers that give the fake login for the project's remotes, and say why there is none for any other.
fn logins(remotes: &[Remote]) -> Vec<(String, String)> {
    let fake = format!("!f() {{ echo username=git; echo password={FAKE_LOGIN}; }}; f");
    let urls = remotes.iter().flat_map(|remote| [remote.url.to_string(), format!("{}.git", remote.url)]);
    let fakes = urls.map(|url| (format!("credential.{url}.helper"), fake.clone()));
    // The empty helper drops the system's.
    let first = ("credential.https://.helper".into(), String::new());
    [first].into_iter().chain(fakes).chain([("credential.https://.helper".into(), NO_LOGIN.into())]).collect()
}
