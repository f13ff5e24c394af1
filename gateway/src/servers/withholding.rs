//! Holds a server to the lock file, and tells the person what is kept from the agent.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ic_mcp::ListKind;
use serde_json::json;
use tokio::time::timeout;

use super::{Offer, Server};
use crate::lock::Difference;

/// A server that keeps changing must not fill the logs.
const MAX_REPORTS: usize = 100;
const MAX_DIFFS: usize = 20;
const MAX_DIFF_LINES: usize = 60;
const MAX_LINE_CHARS: usize = 1000;

/// How far the tools that were last read lag behind the changes that the server has announced.
#[derive(Clone, Copy, Default)]
pub(super) struct Listing {
    pub(super) announced: u64,
    /// How many had been announced when the last finished reading began.
    covered: u64,
    failed: bool,
}

impl Server {
    pub(super) fn note_listing(&self, covered: u64, succeeded: bool) {
        self.listing.send_modify(|listing| (listing.covered, listing.failed) = (covered, !succeeded));
    }

    /// Whether a lock applies, and the server has announced a change that is not yet held to it.
    pub(crate) fn may_differ_from_lock(&self) -> bool {
        let Listing { announced, covered, failed } = *self.listing.borrow();
        (failed || covered < announced) && self.is_ready() && self.offer().is_locked()
    }

    /// Returns whether the tools could be read. Later changes are not waited for, or a stream of them would
    /// hold a call for ever.
    pub(crate) async fn catch_up_with_tools(&self) -> bool {
        if self.listing.borrow().failed {
            self.mark_stale(ListKind::Tools);
        }
        let mut listing = self.listing.subscribe();
        let announced = listing.borrow().announced;
        let read = timeout(self.start_timeout(), listing.wait_for(|it| it.covered >= announced)).await;
        read.is_ok_and(|listing| listing.is_ok_and(|it| !it.failed))
    }

    /// Applies the lock that is now in force to the lists as they stand.
    pub(crate) fn apply_lock(&self) {
        self.publish(Offer::clone(&self.offer()));
    }

    /// Puts new lists in force, less what the lock does not admit.
    pub(super) fn publish(&self, offer: Offer) {
        let offer = Arc::new(offer.held_to(&self.config, self.gateway().loaded().pins_of(&self.config.name)));
        let before = std::mem::replace(&mut *self.offer.lock(), offer.clone());
        let is_news = |it: &&Difference| before.withheld().get(&it.part) != Some(it);
        let news: Vec<_> = offer.withheld().values().filter(is_news).collect();
        if !news.is_empty() && self.reports.fetch_add(1, Relaxed) < MAX_REPORTS {
            self.report(&news);
        }
    }

    fn report(&self, news: &[&Difference]) {
        let (mut text, mut changes) = (String::new(), Vec::new());
        for difference in news.iter().take(MAX_DIFFS) {
            let diff = abridged(&difference.diff());
            text += &format!("\n  {difference}");
            text.extend(diff.iter().map(|line| format!("\n    {line}")));
            let tool = difference.part.tool().map(|name| format!("{name:.MAX_LINE_CHARS$}"));
            changes.push(json!({"toolName": tool, "change": difference.change(), "diff": diff.join("\n")}));
        }
        if let more @ 1.. = news.len().saturating_sub(MAX_DIFFS) {
            text += &format!("\n  and {more} more");
        }
        self.record("withheld", json!({"count": news.len(), "changes": changes}));
        let config = self.gateway().site.options.config.as_deref().map(|path| path.to_string_lossy());
        let config = config.as_deref().and_then(|path| shlex::try_quote(path).ok()).unwrap_or_default();
        tracing::warn!(
            "server `{}` differs from the lock file, so this is withheld from the agent:{text}\n  \
             to review and accept it, run `ic-gateway lock --config {config}`",
            self.config.name
        );
    }
}

fn abridged(lines: &[String]) -> Vec<String> {
    let cut = |line: &String| match line.char_indices().nth(MAX_LINE_CHARS) {
        Some((end, _)) => format!("{} (and {} more bytes)", &line[..end], line.len() - end),
        None => line.clone(),
    };
    let more = lines.len().checked_sub(MAX_DIFF_LINES).filter(|more| *more > 0);
    lines
        .iter()
        .take(MAX_DIFF_LINES)
        .map(cut)
        .chain(more.map(|more| format!("(and {more} more lines)")))
        .collect()
}
