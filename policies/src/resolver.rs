//! Everything that judging needs to learn from the machine.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use ic_guarded::{HostExecuted, is_env_file};

const GIT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SEARCHED_FOR_ENV: usize = 50_000;
const MAX_GIT_OUTPUT: u64 = 64 * 1024;
/// Not the gateway's own `PATH`, which may hold a folder that the agent can write.
const GIT_SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin";

/// What a path names, without following its last component.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PathEntry {
    Missing,
    Link(PathBuf),
    Other,
}

/// A git remote can have one URL to fetch from and others to push to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Fetch,
    Push,
}

pub trait Resolver {
    /// Called only with absolute paths whose parent holds no link.
    fn entry(&self, path: &Path) -> io::Result<PathEntry>;

    /// An optional fast check: whether this absolute path exists and leads through no link. `false` is always safe.
    fn is_free_of_links(&self, _path: &Path) -> bool {
        false
    }

    /// The names in a folder. None if it cannot be listed.
    fn names(&self, _folder: &Path) -> Box<dyn Iterator<Item = OsString>> {
        Box::new(std::iter::empty())
    }

    /// Whether a setting, a link or the shape of a folder makes the host execute this canonical path. If it
    /// is taken `whole`, also whether the host looks for such files below it.
    fn is_host_executed(&self, _files: &HostExecuted, _path: &Path, _whole: bool) -> bool {
        false
    }

    /// Whether this canonical path is a `.env` file, or what one links to.
    fn is_env_file(&self, _files: &HostExecuted, path: &Path) -> bool {
        path.file_name().is_some_and(is_env_file)
    }

    /// A `.env` file anywhere below this path.
    fn env_file_below(&self, _folder: &Path) -> Option<PathBuf> {
        None
    }

    /// The URLs that a remote's name stands for; with no name, those that git or a server may pick by
    /// default. Empty if the look-up fails.
    fn git_remote_urls(&self, repository: &Path, remote: Option<&str>, direction: Direction) -> Vec<String>;
}

/// Asks the real file system and the system's `git`.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemResolver;

impl Resolver for SystemResolver {
    #[cfg(target_os = "linux")]
    fn is_free_of_links(&self, path: &Path) -> bool {
        use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
        openat2(AT_FDCWD, path, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS)).is_ok()
    }

    fn is_host_executed(&self, files: &HostExecuted, path: &Path, whole: bool) -> bool {
        if whole { files.leads_to(path) } else { files.covers(path) }
    }

    fn is_env_file(&self, files: &HostExecuted, path: &Path) -> bool {
        (path.file_name().is_some_and(is_env_file) && !path.is_dir()) || files.is_behind_env_link(path)
    }

    /// A folder that is too large to search is assumed to hold one, and `**/.env` below it is returned.
    fn env_file_below(&self, top: &Path) -> Option<PathBuf> {
        let is_folder = top.symlink_metadata().is_ok_and(|it| it.is_dir());
        let (mut folders, mut seen) = (VecDeque::from_iter(is_folder.then(|| top.to_owned())), 0);
        while let Some(folder) = folders.pop_front() {
            for entry in fs::read_dir(folder).into_iter().flatten().map_while(Result::ok) {
                let name = entry.file_name();
                seen += 1;
                match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    _ if seen > MAX_SEARCHED_FOR_ENV => return Some(top.join("**/.env")),
                    true if name == ".git" || name == "target" || HostExecuted::is_for_packages(&name) => {}
                    true => folders.push_back(entry.path()),
                    false if is_env_file(&name) => return Some(entry.path()),
                    false => {}
                }
            }
        }
        None
    }

    fn names(&self, folder: &Path) -> Box<dyn Iterator<Item = OsString>> {
        let entries = fs::read_dir(folder).into_iter().flatten();
        Box::new(entries.map_while(Result::ok).map(|entry| entry.file_name()))
    }

    fn entry(&self, path: &Path) -> io::Result<PathEntry> {
        match fs::read_link(path) {
            Ok(target) => Ok(PathEntry::Link(target)),
            Err(error) => match error.kind() {
                ErrorKind::InvalidInput => Ok(PathEntry::Other),
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => {
                    Ok(PathEntry::Missing)
                }
                _ => Err(error),
            },
        }
    }

    fn git_remote_urls(&self, repository: &Path, remote: Option<&str>, direction: Direction) -> Vec<String> {
        let git = Git { repository, deadline: Instant::now() + GIT_TIMEOUT };
        let urls = match remote {
            Some(name) => git.urls(name, direction),
            None => git.default_urls(direction),
        };
        urls.unwrap_or_default()
    }
}

struct Git<'a> {
    repository: &'a Path,
    deadline: Instant,
}

impl Git<'_> {
    fn urls(&self, remote: &str, direction: Direction) -> Option<Vec<String>> {
        let output = self.run(&match direction {
            Direction::Fetch => vec!["remote", "get-url", "--", remote],
            Direction::Push => vec!["remote", "get-url", "--push", "--all", "--", remote],
        })?;
        Some(output.lines().map(str::to_owned).collect())
    }

    /// The URLs of both the branch's own remote, which git uses, and `origin`, which some servers always pass.
    fn default_urls(&self, direction: Direction) -> Option<Vec<String>> {
        let branch = self.run(&["symbolic-ref", "--quiet", "--short", "HEAD"])?;
        let branch = branch.trim_end();
        let keys = [
            format!("branch.{branch}.pushRemote"),
            "remote.pushDefault".to_owned(),
            format!("branch.{branch}.remote"),
        ];
        let mut urls = self.urls("origin", direction)?;
        for key in if direction == Direction::Push { &keys[..] } else { &keys[2..] } {
            match self.run(&["config", "--get", "--", key])?.trim_end() {
                "" => continue,
                "origin" | "." => {}
                name => match self.urls(name, direction)? {
                    // The setting may hold a URL in place of a name.
                    found if found.is_empty() => urls.push(name.to_owned()),
                    found => urls.extend(found),
                },
            }
            break;
        }
        Some(urls)
    }

    /// What git printed, which is nothing for a name or key that is not set. `None` if there is no answer.
    fn run(&self, arguments: &[&str]) -> Option<String> {
        let mut child = Command::new("git")
            .args(arguments)
            .current_dir(self.repository)
            .env_clear()
            .env("PATH", GIT_SEARCH_PATH)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let stdout = child.stdout.take()?;
        let (sender, receiver) = mpsc::channel();
        // If the thread cannot start, the sender is dropped and the wait below ends at once.
        let _ = thread::Builder::new().spawn(move || {
            let mut output = String::new();
            let read = stdout.take(MAX_GIT_OUTPUT + 1).read_to_string(&mut output);
            let _ = sender.send(read.is_ok_and(|size| size as u64 <= MAX_GIT_OUTPUT).then_some(output));
        });
        let output = receiver.recv_timeout(self.deadline.saturating_duration_since(Instant::now()));
        let _ = child.kill();
        let _ = child.wait();
        output.ok().flatten()
    }
}
