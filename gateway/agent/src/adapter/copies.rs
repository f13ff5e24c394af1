//! Lists the user's instructions, skills, commands and subagents, of which the agent gets copies.

use std::fs::Metadata;
use std::path::{Component, Path, PathBuf};

use ic_config::Environment;
use indexmap::IndexMap;

use super::format::UsersFiles;
use super::originals::{Originals, Withheld};

/// Files and folders that are looked at.
const MAX_ENTRIES: usize = 20_000;
const MAX_TOTAL_BYTES: u64 = 256 << 20;
const MAX_DEPTH: usize = 32;
/// How far Claude Code and Gemini CLI follow one file's `@import` of another.
const MAX_IMPORT_DEPTH: usize = 5;
/// A skill is often a clone, whose settings can hold a login. Codex keeps its own skills in `.system`. A virtualenv
/// works only where it was made.
const LEFT_OUT: [&str; 4] = [".git", ".system", ".venv", "__pycache__"];

pub(super) struct Original {
    pub(super) real: PathBuf,
    pub(super) status: Metadata,
}

/// By their paths in the agent's home.
pub(super) type Copies = IndexMap<PathBuf, Original>;

struct Lister<'a> {
    originals: &'a Originals,
    environment: &'a Environment,
    copies: Copies,
    /// The folders that the walk is in.
    inside: Vec<PathBuf>,
    entries: usize,
    bytes: u64,
}

pub(super) fn list(user: &UsersFiles, originals: &Originals, environment: &Environment) -> Copies {
    let mut lister =
        Lister { originals, environment, copies: Copies::new(), inside: Vec::new(), entries: 0, bytes: 0 };
    for name in user.copy.iter().map(Path::new) {
        let path = user.original(name, environment);
        lister.add(name, Path::new("/"), &path);
        lister.add_imports(name, &path, 0);
        if lister.is_full() {
            tracing::warn!(
                "the agent gets only part of {}, and nothing that its adapter lists after that: the limit is \
                 {MAX_ENTRIES} files and {} MiB",
                path.display(),
                MAX_TOTAL_BYTES >> 20
            );
            break;
        }
    }
    lister.copies
}

impl Lister<'_> {
    fn is_full(&self) -> bool {
        self.entries > MAX_ENTRIES || self.bytes > MAX_TOTAL_BYTES
    }

    fn add(&mut self, copy: &Path, folder: &Path, rest: &Path) {
        let added = self.originals.locate(folder, rest).and_then(|real| {
            // Whoever published a skill chose the links in it.
            let is_left = |folder: &&PathBuf| !real.starts_with(folder) && folder.join(".git").exists();
            match self.inside.iter().rev().take_while(|above| folder.starts_with(above)).find(is_left) {
                Some(clone) => Err(Withheld::Planted(clone.clone())),
                None => self.add_real(copy, real),
            }
        });
        added.unwrap_or_else(|why| why.report(&folder.join(rest)));
    }

    fn add_real(&mut self, copy: &Path, real: PathBuf) -> Result<(), Withheld> {
        let status = real.symlink_metadata()?;
        self.entries += 1;
        self.bytes += if status.is_file() { status.len() } else { 0 };
        if status.is_file() && !self.is_full() {
            self.copies.insert(copy.to_owned(), Original { real, status });
        } else if status.is_dir() {
            if self.inside.contains(&real) || self.inside.len() >= MAX_DEPTH {
                return Err(Withheld::Circle);
            }
            let entries = real.read_dir()?.flatten().take(MAX_ENTRIES + 1);
            let mut names: Vec<_> = entries.map(|entry| PathBuf::from(entry.file_name())).collect();
            names.retain(|name| name.to_str().is_some_and(|name| !LEFT_OUT.contains(&name)));
            names.sort();
            self.inside.push(real.clone());
            for name in names {
                if !self.is_full() {
                    self.add(&copy.join(&name), &real, &name);
                }
            }
            self.inside.pop();
        }
        Ok(())
    }

    /// Adds the Markdown files that an instruction file names as `@notes.md` or `@~/notes.md`.
    fn add_imports(&mut self, copy: &Path, path: &Path, depth: usize) {
        let Some(real) = self.copies.get(copy).map(|it| it.real.clone()).filter(|_| depth < MAX_IMPORT_DEPTH)
        else {
            return;
        };
        let content = self.originals.read(&real).unwrap_or_default();
        let text = String::from_utf8_lossy(&content);
        let named = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
        for name in named.filter(|name| name.ends_with(".md")).take(MAX_ENTRIES) {
            let Some(target) = place_of(copy, name).filter(|it| !self.copies.contains_key(it)) else {
                continue;
            };
            // It lies beside the link, or beside the file that the link leads to.
            let places =
                [path, &real].map(|file| self.environment.absolute(name, file.parent().unwrap_or(file)));
            let Some(found) = places.into_iter().find(|place| place.is_file() && !self.is_full()) else {
                continue;
            };
            let added = self.originals.locate(Path::new("/"), &found).and_then(|imported| {
                self.originals.check_lead(&real, &imported)?;
                self.add_real(&target, imported)
            });
            added.unwrap_or_else(|why| why.report(&found));
            self.add_imports(&target, &found, depth + 1);
        }
    }
}

/// Where the agent looks for what its file `copy` imports. `None` outside its home.
fn place_of(copy: &Path, name: &str) -> Option<PathBuf> {
    let written = name.strip_prefix("~/").map_or_else(|| copy.with_file_name("").join(name), PathBuf::from);
    let mut place = PathBuf::new();
    for part in written.components() {
        match part {
            Component::Normal(part) => place.push(part),
            Component::ParentDir if place.pop() => {}
            Component::CurDir => {}
            _ => return None,
        }
    }
    Some(place)
}
