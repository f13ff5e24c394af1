//! Puts the content of a scanned workspace in the store. A file whose stamp has not changed is not read again.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::folder::Folder;
use crate::objects::{ObjectId, ObjectWriter};
use crate::snapshot::{Entry, Kind, Reason, Snapshot};

const MAX_TIME: Duration = Duration::from_secs(60);
const MAX_COMPRESSED_BYTES: u64 = 1 << 20;

pub(crate) struct Capture<'a> {
    pub(crate) root: &'a Folder,
    /// The newest snapshot, whose contents the store has.
    pub(crate) latest: Option<&'a Snapshot>,
    /// The snapshot from the start of the run.
    pub(crate) base: Option<&'a Snapshot>,
    /// The most that all contents may add up to.
    pub(crate) max_bytes: u64,
}

impl Capture<'_> {
    /// Gives each file and link its content, or leaves it out. The largest are the first to be left out.
    pub(crate) fn fill<'o>(
        &self,
        snapshot: &mut Snapshot,
        small: &mut ObjectWriter<'o>,
        large: &mut ObjectWriter<'o>,
    ) -> io::Result<()> {
        let started = Instant::now();
        let mut wanted: Vec<_> = snapshot
            .entries
            .iter_mut()
            .filter(|(_, it)| matches!(it.kind, Kind::File | Kind::Link))
            .collect();
        for (path, entry) in &mut wanted {
            let is_current =
                |old: &&Entry| (old.kind, old.stamp) == (entry.kind, entry.stamp) && old.stamp != 0;
            let stored = self.latest.and_then(|latest| latest.get(path)).filter(is_current);
            entry.content = stored.and_then(|old| old.content);
        }
        if wanted.iter().fold(0, |sum: u64, (_, entry)| sum.saturating_add(entry.size)) > self.max_bytes {
            // What an agent adds must not crowd out what was there.
            wanted.sort_by_cached_key(|(path, entry)| {
                let old = self.base.and_then(|base| base.get(path));
                (old.is_none_or(|old| old.size < entry.size), entry.size)
            });
        }
        let mut room = self.max_bytes;
        for (path, entry) in wanted {
            let stored = match entry.content {
                _ if entry.size > room => Err(Reason::TooLarge),
                Some(id) => Ok(id),
                None if started.elapsed() > MAX_TIME => Err(Reason::OutOfTime),
                None => {
                    let writer = if entry.size > MAX_COMPRESSED_BYTES { &mut *large } else { &mut *small };
                    self.store(path, entry, writer)?.ok_or(Reason::Unreadable)
                }
            };
            entry.content = stored.ok();
            match stored {
                Ok(_) => room = room.saturating_sub(entry.size),
                Err(reason) => entry.kind = Kind::LeftOut(reason),
            }
        }
        Ok(())
    }

    /// `None` if it cannot be read.
    fn store(
        &self,
        path: &OsString,
        entry: &Entry,
        writer: &mut ObjectWriter,
    ) -> io::Result<Option<ObjectId>> {
        let path = Path::new(path);
        let folder = path.parent().and_then(|parent| self.root.descend(parent).ok());
        let Some((folder, name)) = folder.zip(path.file_name()) else { return Ok(None) };
        if entry.kind == Kind::Link {
            return folder.read_link(name).map_or(Ok(None), |to| writer.add(&to[..], to.len() as u64));
        }
        folder.file(name).map_or(Ok(None), |file| writer.add(file, entry.size))
    }
}
