//! The folder that holds a policy: locked while it is compiled, and then switched as a whole.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ic_base::{Document, Problem, Source, files};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::artefacts::{ANNOTATIONS, LISTS, RULES, SCENARIOS};
use crate::error::{Error, Result};
use crate::text::now;

const MAX_ENTRIES: usize = 2000;
const STAMP: &str = "generatedAt";

/// The new text of each file that changes, by its path in the folder.
pub(crate) type Changes = BTreeMap<String, String>;

pub struct Folder {
    path: PathBuf,
    _lock: File,
    /// Each file as it was when first read.
    seen: RefCell<BTreeMap<String, Option<Document>>>,
}

impl Folder {
    /// Creates the folder if it is missing. It may not hold any of the paths in `keep_out`.
    pub fn lock(path: &Path, keep_out: &[&Path]) -> Result<Self> {
        let failed = |error| Problem::cannot_write(path, &error);
        fs::create_dir_all(path).map_err(failed)?;
        let path = path.canonicalize().map_err(failed)?;
        let holds = |other: &&Path| other.canonicalize().is_ok_and(|other| other.starts_with(&path));
        if keep_out.iter().any(holds) || path.join(".git").exists() || entries(&path).is_err() {
            let fix = "give --output-dir a folder of its own, because the whole folder is replaced";
            return Err(Problem::new(&path, "holds much besides a policy", fix).into());
        }
        let lock = File::open(&path).map_err(failed)?;
        let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|it| (it.dev(), it.ino()));
        match lock.try_lock() {
            // A folder that was just switched out can be locked too, but is no longer the one at this path.
            Ok(()) if identity(lock.metadata()) == identity(path.metadata()) => {}
            Err(TryLockError::Error(error)) => return Err(failed(error).into()),
            _ => return Err(Error::Failed(format!("another compile is writing {}", path.display()))),
        }
        Ok(Self { path, _lock: lock, seen: RefCell::default() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The policy's files as they will be read, for the caller to vet.
    pub fn sources(&self) -> Result<Vec<Source>, Problem> {
        let all = entries(&self.path).map_err(|error| Problem::cannot_write(&self.path, &error))?;
        let is_ours = |path: &&PathBuf| {
            let is_placed = path.starts_with("servers") || path.parent() == Some(Path::new(""));
            is_placed && [ANNOTATIONS, RULES, LISTS, SCENARIOS].iter().any(|name| path.ends_with(name))
        };
        let names = all.iter().map(|(path, _)| path).filter(is_ours).filter_map(|path| path.to_str());
        names.filter_map(|name| self.document(name).transpose()).map(|it| Ok(it?.source().clone())).collect()
    }

    pub(crate) fn document(&self, name: &str) -> Result<Option<Document>, Problem> {
        if !self.seen.borrow().contains_key(name) {
            let document = Document::load_if_present(self.path.join(name))?;
            self.seen.borrow_mut().insert(name.to_owned(), document);
        }
        Ok(self.seen.borrow()[name].clone())
    }

    pub(crate) fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Problem> {
        self.document(name)?.map(|document| document.deserialize()).transpose()
    }

    /// Adds the file to `changes`, unless only its date would change.
    pub(crate) fn stage(&self, changes: &mut Changes, name: &str, content: &impl Serialize) {
        let undated = |mut value: Value| {
            value.as_object_mut().map(|members| members.shift_remove(STAMP));
            value
        };
        let content = undated(json!(content));
        let old = self.document(name).ok().flatten().map(|document| undated(document.value().clone()));
        if let (false, Value::Object(members)) = (old.as_ref() == Some(&content), content) {
            let dated: Value = [(STAMP.to_owned(), now().into())].into_iter().chain(members).collect();
            changes.insert(name.to_owned(), format!("{dated:#}\n"));
        }
    }

    /// Builds the new folder beside the old one, and exchanges the two in one system call.
    pub(crate) fn switch(self, changes: &Changes) -> Result<()> {
        for (name, seen) in self.seen.borrow().iter() {
            let file = self.path.join(name);
            if Source::read_if_present(&file)?.as_ref() != seen.as_ref().map(Document::source) {
                let cause = "was edited during the compile, so nothing is written";
                return Err(Error::Failed(format!("{} {cause}; run the command again", file.display())));
            }
        }
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let spare = self.path.with_file_name(format!(".{name}.switching"));
        // Whoever holds the lock owns this name, so anything there was left by a compile that was killed.
        let _ = fs::remove_dir_all(&spare);
        let switched = self.exchange(&spare, changes);
        let _ = fs::remove_dir_all(&spare);
        let fix = "choose a folder that is no mount point, in a writable folder on a local disk";
        let failed = |error| Problem::new(&self.path, format!("cannot be replaced: {error}"), fix).into();
        switched.map(drop).map_err(failed)
    }

    /// Returns the lock on the new folder, to be held until the old one is gone.
    fn exchange(&self, spare: &Path, changes: &Changes) -> io::Result<File> {
        fs::create_dir(spare)?;
        let lock = files::try_lock(spare)?;
        lock.set_permissions(self.path.metadata()?.permissions())?;
        for (entry, metadata) in entries(&self.path)? {
            let (old, new) = (self.path.join(&entry), spare.join(&entry));
            if metadata.is_dir() {
                fs::create_dir(&new)?;
                fs::set_permissions(new, metadata.permissions())?;
            } else if !entry.to_str().is_some_and(|name| changes.contains_key(name)) {
                fs::hard_link(old, new)?;
            }
        }
        for (name, text) in changes {
            let path = spare.join(name);
            fs::create_dir_all(path.parent().unwrap_or(spare))?;
            let mut file = File::create_new(path)?;
            if let Ok(old) = self.path.join(name).metadata() {
                file.set_permissions(old.permissions())?;
            }
            file.write_all(text.as_bytes())?;
            file.sync_data()?;
        }
        lock.sync_all()?;
        renameat_with(CWD, spare, CWD, &self.path, RenameFlags::EXCHANGE)?;
        Ok(lock)
    }
}

/// Everything below `root`, relative to it, with each folder before what it holds. Links are not followed.
fn entries(root: &Path) -> io::Result<Vec<(PathBuf, fs::Metadata)>> {
    let (mut found, mut folders) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let (path, metadata) = (folder.join(entry.file_name()), entry.metadata()?);
            folders.extend(metadata.is_dir().then(|| path.clone()));
            found.push((path, metadata));
            if found.len() > MAX_ENTRIES {
                return Err(io::Error::other(format!("it holds more than {MAX_ENTRIES} files")));
            }
        }
    }
    Ok(found)
}
