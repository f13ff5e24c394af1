//! Which changes to a host-executed file need no approval. Any change that is in doubt needs it.

use std::path::{Component, Path, PathBuf};

use crate::HostExecuted;
use crate::disk::MAX_FILE_BYTES;
use crate::git_config::{self, Setting};
use crate::git_layout::{self, FileKind, GitLayout, as_path, pointer};
use crate::git_settings::{is_built_in_strategy, is_everyday};
use crate::names::{folded, is_below_hooks};
use crate::routes::{RouteFinder, RouteRole};

/// Every command of a rebase but `exec`.
const PLAIN_STEPS: &str = "pick p reword r edit e squash s fixup f break b drop d label l reset t merge m \
                           update-ref u noop revert";
/// A hooks folder with more entries than this is not taken to be empty.
const MAX_SAMPLES: usize = 64;

impl HostExecuted {
    /// Whether the file at `path` may change from `old` to `new` unasked. `None` is a missing file.
    pub fn is_harmless(&self, path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) -> bool {
        let path = self.disk.host_name(path);
        old == new || self.kind(&path).is_none_or(|kind| self.is_harmless_as(kind, &path, old, new))
    }

    fn is_harmless_as(&self, kind: FileKind, path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) -> bool {
        let Some(folder) = path.parent() else { return false };
        if [old, new].iter().flatten().any(|content| content.len() > MAX_FILE_BYTES) {
            return false;
        }
        // Git makes these files empty before it fills them, and stops at an empty one.
        let both = |is_plain: &dyn Fn(&[u8]) -> bool| {
            [old, new].iter().flatten().all(|it| it.is_empty() || is_plain(it))
        };
        match kind {
            FileKind::Code => false,
            FileKind::GitConfig => {
                let [old, new] =
                    [old, new].map(|config| self.notable_settings(folder, config.unwrap_or_default()));
                old.is_some() && old == new
            }
            FileKind::GitFile => new.is_none_or(|new| new.is_empty() || self.points_at_guarded(folder, new)),
            FileKind::CommonDir => {
                folder.parent().is_some_and(|parent| parent.ends_with("worktrees"))
                    && both(&|content| pointer(content, "") == Some(Path::new("../..")))
            }
            FileKind::RebaseTodo => {
                let known: Vec<_> = commands(old.unwrap_or_default()).take(MAX_SAMPLES).collect();
                commands(new.unwrap_or_default()).all(|line| known.contains(&line))
            }
            FileKind::MergeStrategy => {
                both(&|name| is_built_in_strategy(String::from_utf8_lossy(name).trim_end()))
            }
            FileKind::Head => new.is_none() || self.holds_nothing_to_run(folder),
        }
    }

    fn notable_settings(&self, folder: &Path, config: &[u8]) -> Option<Vec<Setting>> {
        let mut settings = git_config::parse(config)?;
        settings.retain(|setting| !is_everyday(setting) && !self.is_submodule_work_tree(folder, setting));
        Some(settings)
    }

    /// Whether the setting is a submodule's `core.worktree` that names an ordinary folder of the workspace. If it
    /// named any other, the next checkout could write files that the host runs.
    fn is_submodule_work_tree(&self, folder: &Path, setting: &Setting) -> bool {
        let (("core", "worktree"), Some(value)) = (setting.name(), &setting.value) else { return false };
        let is_ordinary = |tree: PathBuf| {
            tree.strip_prefix(&self.disk.workspace)
                .is_ok_and(|rest| !rest.iter().any(|name| folded(name) == ".git"))
                && self.kind(&tree.join("file")).is_none()
        };
        folder.iter().any(|name| name == "modules")
            && self.direct(folder, as_path(value)).is_some_and(is_ordinary)
    }

    fn points_at_guarded(&self, work_tree: &Path, content: &[u8]) -> bool {
        let Some(target) = pointer(content, "gitdir: ").and_then(|path| self.direct(work_tree, path)) else {
            return false;
        };
        let routes = |git_folder: &Path, work_tree: &Path| {
            let mut finder = RouteFinder::new(&self.disk, &self.user);
            finder.follow_repository(git_folder, work_tree);
            finder.found
        };
        // The new `.git` file could make a relative `core.hooksPath` apply to existing files, which were written
        // without approval.
        let awakens = routes(&target, work_tree).into_iter().any(|route| {
            route.role == RouteRole::Unsearched
                || route.path.starts_with(work_tree)
                    && match route.role {
                        RouteRole::Hooks => {
                            self.has_hooks(&route.path) && self.kind(&route.path.join("pre-commit")).is_none()
                        }
                        RouteRole::GitFolder => false,
                        _ => self.disk.kind(&route.path).is_some() && self.kind(&route.path).is_none(),
                    }
        });
        let is_guarded = GitLayout { disk: &self.disk, is_pointed_at: &|_| false }.is_git_folder(&target);
        // A cloned project may carry a git folder of its own making, and what is among `refs` is not guarded.
        let rest = target.strip_prefix(&self.disk.workspace).ok();
        let mut names =
            rest.unwrap_or(&target).iter().map(folded).skip_while(|name| rest.is_none() && name != ".git");
        let is_among_data = names.any(|name| ["refs", "logs", "objects"].contains(&&*name));
        let is_inert = || rest.is_some() && self.holds_nothing_to_run(&target);
        is_guarded && !awakens && !is_among_data && (self.is_in_own_repository(&target) || is_inert())
    }

    /// The workspace may be a linked work tree, or a folder of a larger repository.
    fn is_in_own_repository(&self, path: &Path) -> bool {
        let mut finder = RouteFinder::new(&self.disk, &self.user);
        self.disk.workspace.ancestors().for_each(|folder| finder.follow_folder(folder));
        finder.found.iter().any(|route| route.role == RouteRole::GitFolder && path.starts_with(&route.path))
    }

    /// Where `path` ends, unless a link is on the way, or could be put there to change what a `..` means.
    fn direct(&self, base: &Path, path: &Path) -> Option<PathBuf> {
        let is_parent = |part: &Component| *part == Component::ParentDir;
        let resolved = self.disk.resolve(&base.join(self.disk.host_name(path)));
        let climbs_late = path.components().skip_while(is_parent).any(|part| is_parent(&part));
        (resolved.links.is_empty() && !climbs_late).then_some(resolved.path)
    }

    fn holds_nothing_to_run(&self, folder: &Path) -> bool {
        let is_inert = |(names, kind): &(&[&str], FileKind)| {
            let path = folder.join(names.join("/"));
            let is_plain = |content: Vec<u8>| self.is_harmless_as(*kind, &path, None, Some(&content));
            self.disk
                .kind(&path)
                .is_none_or(|it| it.is_dir() || (it.is_file() && self.disk.read(&path).is_some_and(is_plain)))
        };
        let is_link = |name: &&str| self.disk.kind(&folder.join(name)).is_some_and(|kind| kind.is_symlink());
        git_layout::FILES.iter().all(is_inert)
            && !git_layout::FOLDERS.iter().any(is_link)
            && !self.has_hooks(&folder.join("hooks"))
    }

    fn has_hooks(&self, folder: &Path) -> bool {
        let mut entries = self.disk.list(folder).enumerate();
        entries.any(|(count, (name, _))| count >= MAX_SAMPLES || is_below_hooks(&[folded(&name).as_str()]))
    }
}

/// The lines of a rebase's list that may run a program.
fn commands(todo: &[u8]) -> impl Iterator<Item = &[u8]> {
    todo.split(|byte| *byte == b'\n').filter(|line| {
        let word = line.trim_ascii().split(u8::is_ascii_whitespace).next().unwrap_or_default();
        !word.is_empty()
            && !word.starts_with(b"#")
            && !PLAIN_STEPS.split(' ').any(|step| step.as_bytes() == word)
    })
}
