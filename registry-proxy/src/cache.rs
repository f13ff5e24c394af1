//! Parsed metadata, bounded in bytes. Requests for one document that overlap share one fetch.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper::header::HeaderValue;
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::Rule;
use crate::refused::Outcome;

pub(crate) const MAX_CACHE_BYTES: usize = 128 << 20;
/// How old a listing may be. After that the registry is asked whether it has changed.
pub(crate) const RECENT: Duration = Duration::from_secs(30);
/// How long a document is kept. A download may be judged by one this old, since a file's date does not change.
pub(crate) const KEPT: Duration = Duration::from_secs(600);
const ENTRY_OVERHEAD_BYTES: usize = 1024;

/// A registry's place in the list, a URL and the form asked for.
pub(crate) type Key = (usize, String, &'static str);

#[derive(Clone)]
pub(crate) struct CachedDocument {
    pub(crate) document: Arc<dyn Any + Send + Sync>,
    pub(crate) bytes: usize,
    pub(crate) etag: Option<HeaderValue>,
    pub(crate) fetched: Instant,
}

type SharedFetch = OnceCell<Outcome<CachedDocument>>;

pub(crate) struct Cache(Arc<Mutex<CacheState>>);

struct CacheState {
    entries: LruCache<Key, CachedDocument>,
    bytes: usize,
    limit: usize,
    shared_fetches: HashMap<Key, Weak<SharedFetch>>,
    has_sweeper: bool,
}

impl Cache {
    pub(crate) fn new(limit: usize) -> Self {
        let (entries, shared_fetches) = (LruCache::unbounded(), HashMap::new());
        Self(Arc::new(Mutex::new(CacheState {
            entries,
            bytes: 0,
            limit,
            shared_fetches,
            has_sweeper: false,
        })))
    }

    /// Returns the cached document or fetches it. Concurrent callers share one fetch; if its caller hangs up, the
    /// next one fetches.
    pub(crate) async fn get(
        &self,
        key: Key,
        max_age: Duration,
        fetch: impl Future<Output = Outcome<CachedDocument>>,
    ) -> Outcome<CachedDocument> {
        let shared_fetch = {
            let mut state = self.0.lock();
            if let Some(entry) = state.entries.get(&key).filter(|entry| entry.fetched.elapsed() <= max_age) {
                return Ok(entry.clone());
            }
            state.shared_fetches.retain(|_, shared_fetch| {
                shared_fetch.upgrade().is_some_and(|shared_fetch| !shared_fetch.initialized())
            });
            let shared_fetch = state.shared_fetches.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            state.shared_fetches.insert(key.clone(), Arc::downgrade(&shared_fetch));
            shared_fetch
        };
        let lead = || async {
            match fetch.await {
                // Only the registry's own failures are shared with other callers, because each sandbox has its own
                // log and host rules.
                Err(refused) if refused.rule != Rule::Upstream => Err(refused),
                outcome => {
                    self.store(key, &outcome);
                    Ok(outcome)
                }
            }
        };
        shared_fetch.get_or_try_init(lead).await?.clone()
    }

    /// The entry, however old.
    pub(crate) fn peek(&self, key: &Key) -> Option<CachedDocument> {
        self.0.lock().entries.peek(key).cloned()
    }

    fn store(&self, key: Key, outcome: &Outcome<CachedDocument>) {
        let mut state = self.0.lock();
        state.remove(&key);
        let Some(entry) = outcome.as_ref().ok().filter(|entry| weight(entry) <= state.limit) else { return };
        state.bytes += weight(entry);
        state.entries.put(key, entry.clone());
        while state.bytes > state.limit
            && let Some((_, oldest)) = state.entries.pop_lru()
        {
            state.bytes -= weight(&oldest);
        }
        if !std::mem::replace(&mut state.has_sweeper, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.0)));
        }
    }
}

impl CacheState {
    fn remove(&mut self, key: &Key) {
        self.bytes -= self.entries.pop(key).as_ref().map_or(0, weight);
    }
}

fn weight(entry: &CachedDocument) -> usize {
    entry.bytes + ENTRY_OVERHEAD_BYTES
}

/// Drops old documents. A gateway runs for days after its servers have installed, and need not keep their metadata.
async fn sweep(state: Weak<Mutex<CacheState>>) {
    loop {
        tokio::time::sleep(RECENT).await;
        let Some(state) = state.upgrade() else { return };
        let mut state = state.lock();
        let old = state.entries.iter().filter(|(_, entry)| entry.fetched.elapsed() > KEPT);
        old.map(|(key, _)| key.clone()).collect::<Vec<_>>().iter().for_each(|key| state.remove(key));
        if state.entries.is_empty() {
            state.has_sweeper = false;
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::refused::Refused;

    /// Whether the document had to be fetched.
    async fn misses(cache: &Cache, name: &str, bytes: usize) -> bool {
        let missed = Cell::new(false);
        let fetch = async {
            missed.set(true);
            Ok(CachedDocument { document: Arc::new(()), bytes, etag: None, fetched: Instant::now() })
        };
        cache.get((0, name.into(), ""), KEPT, fetch).await.unwrap();
        missed.get()
    }

    #[tokio::test(start_paused = true)]
    async fn the_least_used_documents_make_room_and_old_ones_are_swept() {
        let cache = Cache::new(25_000);
        for (name, bytes, want) in [
            ("a", 10_000, true),
            ("b", 10_000, true),
            ("a", 10_000, false),
            ("c", 10_000, true),
            ("huge", 30_000, true),
            ("huge", 30_000, true),
            ("a", 10_000, false),
            ("b", 10_000, true),
        ] {
            assert_eq!(misses(&cache, name, bytes).await, want, "{name}");
            assert!(cache.0.lock().bytes <= 25_000);
        }
        tokio::time::sleep(KEPT + 2 * RECENT).await;
        assert_eq!(cache.0.lock().bytes, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_is_shared_only_if_it_is_the_registrys() {
        for (rule, fetches) in [(Rule::Upstream, 1), (Rule::Fault, 2)] {
            let (cache, count) = (Cache::new(1), Cell::new(0));
            let fetch = || async {
                count.set(count.get() + 1);
                tokio::time::sleep(RECENT).await;
                Err(Refused::forbidden(rule, "no"))
            };
            let get = || cache.get((0, "a".into(), ""), KEPT, fetch());
            let (first, second) = tokio::join!(get(), get());
            assert!(first.is_err() && second.is_err());
            assert_eq!(count.get(), fetches);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_size_of_the_cache() {
        for (total, is_evicted) in [(128 << 20, false), ((128 << 20) + 1, true)] {
            let cache = Cache::new(MAX_CACHE_BYTES);
            assert!(misses(&cache, "a", 1).await);
            assert!(misses(&cache, "b", total - 1 - 2 * ENTRY_OVERHEAD_BYTES).await);
            assert_eq!(misses(&cache, "a", 1).await, is_evicted);
        }
    }
}
