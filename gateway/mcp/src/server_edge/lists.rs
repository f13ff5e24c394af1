//! Reads every page of a server's list.

use std::collections::HashSet;

use super::{Connection, Failure};
use crate::{ListKind, Object};

const MAX_PAGES: usize = 1000;
const MAX_ITEMS: usize = 20_000;
const MAX_BYTES: usize = 64 << 20;

impl Connection {
    /// Each item once, with its name or URI, in the server's order. A cursor that comes round again
    /// ends the list. The caller bounds the wait.
    pub async fn list(&self, kind: ListKind) -> Result<Vec<(String, Object<'static>)>, Failure> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        let (mut ids, mut cursors) = (HashSet::new(), HashSet::new());
        let mut params = Object::new();
        while cursors.len() < MAX_PAGES && items.len() <= MAX_ITEMS && bytes <= MAX_BYTES {
            let page = self.request(kind.method(), params).await?;
            bytes += page.size();
            let elements = page.read::<Vec<_>>(kind.items_key()).unwrap_or_default();
            for item in elements.into_iter().filter_map(Object::parse).take(MAX_ITEMS + 1) {
                if let Some(id) = item.string(kind.id_key()).filter(|id| ids.insert(id.clone())) {
                    items.push((id, item.into_owned()));
                }
            }
            match page.string("nextCursor") {
                Some(cursor) if cursors.insert(cursor.clone()) => {
                    params = Object::new().with("cursor", &cursor)
                }
                _ if items.len() > MAX_ITEMS || bytes > MAX_BYTES => break,
                _ => return Ok(items),
            }
        }
        let (method, mib) = (kind.method(), MAX_BYTES >> 20);
        Err(Failure::Lost(format!("{method} runs past {MAX_ITEMS} items, {MAX_PAGES} pages or {mib} MiB")))
    }
}
