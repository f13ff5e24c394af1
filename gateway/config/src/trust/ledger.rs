//! What is known of one workspace: its trusted files, and when confined processes could write there.

mod written;

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{process, thread};

use ic_base::files;
use serde::{Deserialize, Serialize};

use crate::storage::{create_private_folder, read_record};
use crate::{Problem, Source};

/// Deleting a file of this name lifts a protection, so a missing one is remembered as an empty one.
pub const LOCK_FILE: &str = "ic-gateway.lock";
const VERSION: u32 = 1;
const LEDGER_FILE: &str = "ledger.json";
/// Past this many, the two oldest runs are merged, which can only make more files suspect.
const MAX_PAST_RUNS: usize = 256;
const MAX_FILES: usize = 256;
/// File times come from a clock that can lag the system's by this much.
const CLOCK_TICK: Time = 10_000_000;

/// Nanoseconds since 1970.
pub(super) type Time = u64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LedgerFile {
    version: u32,
    /// Never read back. It tells a person which workspace the folder belongs to.
    workspace: String,
    /// By path relative to the workspace.
    files: BTreeMap<PathBuf, RememberedFile>,
    /// Start times, by the name of the file that each run keeps locked.
    running: BTreeMap<String, Time>,
    past_runs: Vec<(Time, Time)>,
}

#[derive(Default, Serialize, Deserialize)]
struct RememberedFile {
    /// The digest of the trusted content, which is kept in a file of that name.
    trusted: Option<String>,
    /// Set until it is trusted, so that a later edit by the user does not wave an agent's edit through.
    suspect: bool,
    /// It disappeared during a run, and the user has not accepted that yet.
    #[serde(default)]
    deleted: bool,
}

pub(super) struct Ledger {
    folder: PathBuf,
    workspace: PathBuf,
    record: LedgerFile,
}

impl Ledger {
    /// Reads the ledger, and ends the runs of gateways that have died.
    pub(super) fn open(folder: PathBuf, workspace: &Path) -> Result<Self, Problem> {
        let fix = format!("check the gateway's files in {}, then delete this file", workspace.display());
        let record = read_record(&folder.join(LEDGER_FILE), VERSION, &fix)?.unwrap_or_else(|| LedgerFile {
            version: VERSION,
            workspace: workspace.to_string_lossy().into_owned(),
            files: BTreeMap::new(),
            running: BTreeMap::new(),
            past_runs: Vec::new(),
        });
        let mut ledger = Self { folder, workspace: workspace.to_owned(), record };
        for id in ledger.record.running.keys().cloned().collect::<Vec<_>>() {
            let marker = ledger.folder.join(&id);
            if !marker.exists() || files::try_lock(&marker).is_ok() {
                ledger.end_run(&id)?;
            }
        }
        Ok(ledger)
    }

    pub(super) fn admits(&self, file: &Path, source: &Source) -> bool {
        match self.record.files.get(file) {
            Some(known) if known.trusted == Some(source.digest()) => true,
            Some(known) => !known.suspect && self.record.running.is_empty() && self.still_holds(file, source),
            None if is_lock(file) && source.content().is_empty() => true,
            None => !self.touched_in_a_run(file) && self.still_holds(file, source),
        }
    }

    pub(super) fn remember(&mut self, file: &Path, source: &Source) -> Result<(), Problem> {
        let digest = source.digest();
        let known = self.record.files.get(file).filter(|known| known.trusted.as_ref() == Some(&digest));
        let suspect = known.is_none_or(|known| known.suspect) && !self.still_holds(file, source);
        if known.is_some_and(|known| known.suspect == suspect && !known.deleted) {
            return Ok(());
        }
        self.write(&digest, source.content())?;
        *self.entry(file)? = RememberedFile { trusted: Some(digest), suspect, deleted: false };
        self.save()
    }

    pub(super) fn suspect(&mut self, file: &Path) -> Result<(), Problem> {
        self.entry(file)?.suspect = true;
        self.save()
    }

    pub(super) fn trusted_content(&self, file: &Path) -> Option<Source> {
        let copy = Source::read(self.folder.join(self.record.files.get(file)?.trusted.as_ref()?)).ok()?;
        Some(Source::new(self.workspace.join(file), copy.content()))
    }

    /// The remembered files that can be read now, with their content.
    pub(super) fn present_files(&self) -> impl Iterator<Item = (PathBuf, Source)> {
        let files = self.record.files.keys();
        files.filter_map(|file| Some((file.clone(), read(&self.workspace.join(file))?)))
    }

    /// The trusted files that disappeared during a run, which may still be going.
    pub(super) fn deleted_files(&self) -> impl Iterator<Item = &PathBuf> {
        let is_deleted = |(file, known): &(&PathBuf, &RememberedFile)| {
            let is_suspect = known.deleted || !self.record.running.is_empty();
            is_suspect && known.trusted.is_some() && is_gone(&self.workspace.join(file))
        };
        self.record.files.iter().filter(is_deleted).map(|(file, _)| file)
    }

    /// Accepts a file's deletion. If the file has come back since, it stays suspect.
    pub(super) fn forget(&mut self, file: &Path) -> Result<(), Problem> {
        if is_gone(&self.workspace.join(file)) {
            self.record.files.remove(file);
        }
        self.save()
    }

    pub(super) fn begin_run(&mut self) -> Result<(String, Time, File), Problem> {
        if self.record.running.is_empty() {
            // A file that disappeared between runs was deleted by the user.
            self.record.files.retain(|file, known| known.deleted || !is_gone(&self.workspace.join(file)));
        }
        // The user's edits since the last run must not be blamed on this one.
        for (file, source) in self.present_files().collect::<Vec<_>>() {
            if self.admits(&file, &source) {
                self.remember(&file, &source)?;
            }
        }
        create_private_folder(&self.folder)?;
        let id = format!("run-{}-{}", process::id(), now());
        let path = self.folder.join(&id);
        let marker = File::create_new(&path).and_then(|marker| marker.lock().map(|()| marker));
        let marker = marker.map_err(|error| Problem::cannot_write(&path, &error))?;
        // A file that a confined process writes at once must not carry a time before this run.
        let start = file_clock(&marker).unwrap_or_else(|| now().saturating_sub(CLOCK_TICK)).min(now());
        self.record.running.insert(id.clone(), start);
        self.save()?;
        Ok((id, start, marker))
    }

    /// Returns the files that differ from their trusted content.
    pub(super) fn end_run(&mut self, id: &str) -> Result<Vec<PathBuf>, Problem> {
        let LedgerFile { files, running, past_runs, .. } = &mut self.record;
        let end = now();
        past_runs.extend(running.remove(id).map(|start| (start, end)));
        if past_runs.len() > MAX_PAST_RUNS {
            let (start, end) = past_runs.remove(0);
            past_runs[0] = (start.min(past_runs[0].0), end.max(past_runs[0].1));
        }
        files.retain(|file, known| known.trusted.is_some() || !is_gone(&self.workspace.join(file)));
        let mut changed = Vec::new();
        for (file, known) in files {
            let path = self.workspace.join(file);
            // A file that cannot be read now may be put right later, and still hold the agent's content.
            let digest = read(&path).map(|source| source.digest());
            known.suspect = digest.is_none() || digest != known.trusted;
            let was_deleted = std::mem::replace(&mut known.deleted, is_gone(&path));
            changed
                .extend((known.suspect && digest.is_some() || known.deleted && !was_deleted).then_some(path));
        }
        self.save()?;
        // A file that the user writes next must not carry a time inside this run.
        let clock = File::open(&self.folder).ok();
        while (end..end + CLOCK_TICK).contains(&now()) && clock.as_ref().and_then(file_clock) <= Some(end) {
            thread::sleep(Duration::from_micros(250));
        }
        Ok(changed)
    }

    /// Whether the file still has this content. If not, its timestamps say nothing about the content that was read.
    fn still_holds(&self, file: &Path, source: &Source) -> bool {
        read(&self.workspace.join(file)).is_some_and(|now| now.content() == source.content())
    }

    /// For a file with no digest to compare: whether it, or a link or folder on the way to it, was made,
    /// changed or moved during a run. Unlike the modification time, these times cannot be set at will.
    fn touched_in_a_run(&self, file: &Path) -> bool {
        let live = self.record.running.values().map(|&start| (start, Time::MAX));
        let runs: Vec<_> = self.record.past_runs.iter().copied().chain(live).collect();
        let in_a_run = |time| runs.iter().any(|&(start, end)| (start..=end).contains(&time));
        let written = self.workspace.join(file);
        let real = files::canonical(&written);
        let steps = [&written, &real].into_iter().flat_map(|path| path.ancestors());
        let inside = steps.filter(|step| step.starts_with(&self.workspace) && *step != self.workspace);
        inside.filter_map(|step| step.symlink_metadata().ok()).any(|status| {
            in_a_run(changed_at(&status))
                || (!status.is_dir() && status.created().map(time_of).is_ok_and(in_a_run))
        })
    }

    fn entry(&mut self, file: &Path) -> Result<&mut RememberedFile, Problem> {
        let files = &mut self.record.files;
        if files.len() >= MAX_FILES && !files.contains_key(file) {
            files.retain(|file, _| self.workspace.join(file).exists());
            if files.len() >= MAX_FILES {
                let cause = format!("the gateway already remembers {MAX_FILES} files in this workspace");
                return Err(Problem::new(self.workspace.join(file), cause, "keep it outside the workspace"));
            }
        }
        Ok(files.entry(file.to_owned()).or_default())
    }

    /// This does not wait for the disk, which would slow every start. `Run::flush` syncs the folder later.
    fn write(&self, name: &str, content: &str) -> Result<(), Problem> {
        create_private_folder(&self.folder)?;
        let path = self.folder.join(name);
        files::replace_unsynced(&path, content, files::PRIVATE)
            .map_err(|error| Problem::cannot_write(&path, &error))
    }

    fn save(&self) -> Result<(), Problem> {
        let text = serde_json::to_string_pretty(&self.record);
        self.write(LEDGER_FILE, &text.map_err(|error| Problem::cannot_write(&self.folder, &error.into()))?)?;
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_content = self.record.files.values().any(|known| known.trusted.as_ref() == Some(&name));
            if name != LEDGER_FILE && !is_content && !self.record.running.contains_key(&name) {
                // A leftover does no harm, and the next save tries again.
                fs::remove_file(entry.path()).ok();
            }
        }
        Ok(())
    }
}

fn is_lock(path: &Path) -> bool {
    path.ends_with(LOCK_FILE)
}

/// A missing lock file does not count, because it reads as an empty one.
fn is_gone(path: &Path) -> bool {
    !is_lock(path) && path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn read(path: &Path) -> Option<Source> {
    Source::read_if_present(path).ok()?.or_else(|| is_lock(path).then(|| Source::new(path, "")))
}

/// The time that a file changed now would carry, found by touching this one.
fn file_clock(file: &File) -> Option<Time> {
    // Since Linux 6.13, the first change after a `stat` gets an exact time, and no later change gets an earlier one.
    file.metadata().ok()?;
    file.set_modified(SystemTime::now()).ok()?;
    file.metadata().ok().as_ref().map(changed_at)
}

fn now() -> Time {
    time_of(SystemTime::now())
}

pub(super) fn changed_at(status: &Metadata) -> Time {
    (status.ctime() as Time).saturating_mul(1_000_000_000).saturating_add(status.ctime_nsec() as Time)
}

fn time_of(time: SystemTime) -> Time {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as Time)
}
