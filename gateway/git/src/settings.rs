//! The settings that the user's git has in this repository, as git itself resolves them.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ic_base::files::canonical;
use ic_guarded::GitSetting;
use ic_session::Location;

use crate::host_git::{GitError, HostGit, output};
use crate::repository::Repository;

const WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Settings {
    /// From the system's and the user's own files, in git's order.
    pub(crate) users: Vec<GitSetting>,
    /// From the repository's files, which a sandbox may have written.
    pub(crate) local: Vec<GitSetting>,
    pub(crate) local_files: Vec<PathBuf>,
}

impl Settings {
    /// Listing the settings runs none of the programs that they name.
    pub(crate) async fn read(
        git: &HostGit,
        location: &Location,
        repository: Option<&Repository>,
    ) -> Result<Self, GitError> {
        let mut command = git.command(&["config", "--list", "-z", "--show-scope", "--show-origin"]);
        // `includeIf "gitdir:..."` also matches the path by which the user came here, which may hold a link.
        let as_typed = |folder: &Path| {
            let here = Path::new(location.environment.get("PWD").unwrap_or_default());
            here.ancestors()
                .find(|it| it.is_absolute() && canonical(it) == folder)
                .unwrap_or(folder)
                .to_owned()
        };
        let empty;
        let git_folder = match repository {
            Some(Repository { top, git_folder, .. }) if *git_folder == top.join(".git") => {
                as_typed(top).join(".git")
            }
            Some(repository) => repository.git_folder.clone(),
            // The workspace may become a repository. Git matches this path as it is spelt, so it finds the includes
            // that will then hold.
            None => {
                empty = git.empty_repository("sha1")?;
                let way_up = location.workspace.iter().skip(1).map(|_| OsStr::new(".."));
                as_typed(&location.workspace)
                    .iter()
                    .chain(way_up)
                    .chain(empty.path().iter().skip(1))
                    .collect()
            }
        };
        command.env("GIT_DIR", git_folder);
        Ok(Self::of_listing(&output(command, b"", WAIT).await?))
    }

    fn of_listing(listing: &[u8]) -> Self {
        let mut settings = Self { users: Vec::new(), local: Vec::new(), local_files: Vec::new() };
        let fields: Vec<_> = listing.split(|byte| *byte == 0).collect();
        for &[scope, origin, setting] in fields.as_chunks().0 {
            if matches!(scope, b"system" | b"global" | b"command") {
                settings.users.extend(listed_setting(setting));
            } else {
                settings.local.extend(listed_setting(setting));
                settings
                    .local_files
                    .extend(origin.strip_prefix(b"file:").map(|it| OsStr::from_bytes(it).into()));
            }
        }
        settings.local_files.dedup();
        settings
    }

    pub(crate) fn all(&self) -> impl DoubleEndedIterator<Item = &GitSetting> {
        self.users.iter().chain(&self.local)
    }
}

/// `section.subsection.key`, and then a line with the value, if there is one.
fn listed_setting(listed: &[u8]) -> Option<GitSetting> {
    let mut lines = listed.splitn(2, |byte| *byte == b'\n');
    let mut from_end = lines.next()?.rsplitn(2, |byte| *byte == b'.');
    let (key, mut header) = (from_end.next()?, from_end.next()?.splitn(2, |byte| *byte == b'.'));
    Some(GitSetting {
        section: String::from_utf8_lossy(header.next()?).into(),
        subsection: header.next().map(Vec::from),
        key: String::from_utf8_lossy(key).into(),
        value: lines.next().map(Vec::from),
    })
}

/// `name` is written as for `git config`, with its section and key in lower case.
pub(crate) fn setting(name: &str, value: &str) -> Option<GitSetting> {
    listed_setting(format!("{name}\n{value}").as_bytes())
}

pub(crate) fn name_of(setting: &GitSetting) -> String {
    match &setting.subsection {
        Some(subsection) => {
            format!("{}.{}.{}", setting.section, String::from_utf8_lossy(subsection), setting.key)
        }
        None => format!("{}.{}", setting.section, setting.key),
    }
}

pub(crate) fn value_of(setting: &GitSetting) -> Cow<'_, str> {
    String::from_utf8_lossy(setting.value.as_deref().unwrap_or(b"true"))
}

pub(crate) fn subsection_of(setting: &GitSetting) -> Cow<'_, str> {
    String::from_utf8_lossy(setting.subsection.as_deref().unwrap_or_default())
}

/// The value that wins among these.
pub(crate) fn last_value<'a>(
    settings: impl IntoIterator<Item = &'a GitSetting>,
    name: &str,
) -> Option<String> {
    settings.into_iter().filter(|it| name_of(it) == name).last().map(|it| value_of(it).into_owned())
}

/// The text of a config file.
pub(crate) fn render(settings: &[GitSetting]) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.iter().flat_map(|byte| match byte {
            b'"' => b"\\\"".as_slice(),
            b'\\' => b"\\\\",
            b'\n' => b"\\n",
            other => std::slice::from_ref(other),
        });
        b"\"".iter().chain(escaped).chain(b"\"").copied().collect::<Vec<_>>()
    };
    let mut text = Vec::new();
    for group in
        settings.chunk_by(|one, next| (&one.section, &one.subsection) == (&next.section, &next.subsection))
    {
        let subsection = group[0].subsection.as_ref().map(|it| [b" ", &*quoted(it)].concat());
        text.extend([b"[", group[0].section.as_bytes(), &subsection.unwrap_or_default(), b"]\n"].concat());
        for GitSetting { key, value, .. } in group {
            let value = value.as_ref().map(|it| [b" = ", &*quoted(it)].concat());
            text.extend([b"\t", key.as_bytes(), &value.unwrap_or_default(), b"\n"].concat());
        }
    }
    text
}
