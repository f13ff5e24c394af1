//! Keeps the stores within their age and size.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use ic_base::files::try_lock;
use jiff::Timestamp;

use crate::objects::{ObjectId, Objects};
use crate::record::{Record, folders_in, records_in};
use crate::snapshot::Snapshot;

const MAX_RUNS: usize = 500;

pub(crate) struct Pruning<'a> {
    pub(crate) store: &'a Path,
    pub(crate) objects: &'a Objects,
    pub(crate) keep: Duration,
    pub(crate) max_bytes: u64,
    pub(crate) latest: Option<ObjectId>,
}

impl Pruning<'_> {
    /// Dropping anything means copying all that stays. So it waits until a limit is passed, and then makes room.
    pub(crate) fn run(&self) -> io::Result<()> {
        let records = records_in(self.store);
        let is_overdue = |record: &Record| !record.is_running && age(record) > self.keep + self.keep / 10;
        let is_large = self.objects.bytes() > self.max_bytes;
        if !is_large && records.len() <= MAX_RUNS && !records.iter().any(is_overdue) {
            return self.objects.merge_packs();
        }
        // A `run ls` must not push out the run that did the damage.
        let last_to_change = records.iter().position(|record| record.changed.is_none_or(|it| it.any()));
        let (mut reader, mut live, mut bytes) = (self.objects.reader()?, HashSet::new(), 0);
        let mut dropped = Vec::new();
        let mut additions = |ids: &mut dyn Iterator<Item = ObjectId>, live: &HashSet<ObjectId>| {
            let (mut added, mut bytes) = (HashSet::new(), 0);
            for id in ids.filter(|id| !live.contains(id)) {
                let text = reader.read(id)?;
                let snapshot = Snapshot::decode(&text).ok_or(io::ErrorKind::InvalidData)?;
                let contents =
                    snapshot.entries.values().filter_map(|entry| Some((entry.content?, entry.size)));
                for (id, size) in contents.chain([(id, text.len() as u64)]) {
                    bytes += if !live.contains(&id) && added.insert(id) { size } else { 0 };
                }
            }
            io::Result::Ok((added, bytes))
        };
        for (place, record) in records.iter().enumerate() {
            let is_recent = age(record) <= self.keep;
            let is_needed = place == 0 || record.is_running || Some(place) == last_to_change && is_recent;
            if is_needed || is_recent && place < MAX_RUNS / 4 * 3 && dropped.is_empty() {
                let (added, more) = additions(&mut record.snapshots(), &live)?;
                if is_needed || !is_large || more == 0 || bytes + more <= self.max_bytes / 4 * 3 {
                    live.extend(added);
                    bytes += more;
                    continue;
                }
            }
            dropped.push(record);
        }
        let (added, more) = additions(&mut self.latest.into_iter(), &live)?;
        live.extend(added);
        dropped.iter().try_for_each(|record| fs::remove_dir_all(record.folder(self.store)))?;
        let has_garbage = !dropped.is_empty() || bytes + more < self.max_bytes / 4 * 3;
        if has_garbage { self.objects.keep_only(&live) } else { self.objects.merge_packs() }
    }
}

/// Empties the stores beside `own` in which every run is older than `keep`. The folder stays, because it is the lock.
pub(crate) fn clear_unused_stores(own: &Path, keep: Duration) {
    let is_idle = |store: &Path| {
        let idle = store.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
        idle.is_some_and(|idle| idle > keep)
    };
    for store in own.parent().into_iter().flat_map(folders_in).filter(|store| store != own && is_idle(store))
    {
        let Ok(_lock) = try_lock(&store) else { continue };
        if records_in(&store).iter().all(|record| !record.is_running && age(record) > keep) {
            // Files go first, so that nothing names content which is gone.
            let (folders, files): (Vec<_>, Vec<_>) = folders_in(&store).partition(|path| path.is_dir());
            let _ = files
                .iter()
                .try_for_each(fs::remove_file)
                .and_then(|()| folders.iter().try_for_each(fs::remove_dir_all));
        }
    }
}

fn age(record: &Record) -> Duration {
    Timestamp::now().duration_since(record.ended.unwrap_or(record.started)).try_into().unwrap_or_default()
}
