//! Holds a server to the lock file, and tells the person what is kept from the agent.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ic_mcp::ListKind;
use ic_session::{Difference, ServerEvent, WithheldChange};
use tokio::time::timeout;

use crate::lists::ServerLists;
use crate::server::{Server, ToolChanges};

/// A server that keeps changing must not fill the logs.
const MAX_REPORTS: usize = 100;
const MAX_DIFFS: usize = 20;
const MAX_DIFF_LINES: usize = 60;
const MAX_LINE_CHARS: usize = 1000;

impl Server {
    pub(crate) fn note_tools_read(&self, covered: u64, succeeded: bool) {
        self.tool_changes
            .send_modify(|tool_changes| (tool_changes.covered, tool_changes.failed) = (covered, !succeeded));
    }

    /// Whether a lock applies, and the server has announced a change that has not yet been compared with it.
    pub fn may_differ_from_lock(&self) -> bool {
        let ToolChanges { announced, covered, failed } = *self.tool_changes.borrow();
        (failed || covered < announced) && self.is_ready() && self.lists().is_locked()
    }

    /// Returns whether the tools could be read. Later changes are not waited for, or a stream of them would
    /// hold a call for ever.
    pub async fn catch_up_with_tools(&self) -> bool {
        if self.tool_changes.borrow().failed {
            self.mark_stale(ListKind::Tools);
        }
        let mut tool_changes = self.tool_changes.subscribe();
        let announced = tool_changes.borrow().announced;
        let read = timeout(self.start_timeout(), tool_changes.wait_for(|it| it.covered >= announced)).await;
        read.is_ok_and(|tool_changes| tool_changes.is_ok_and(|it| !it.failed))
    }

    /// Applies the lock that is now in force to the lists as they stand.
    pub fn apply_lock(&self) {
        self.publish(ServerLists::clone(&self.lists()));
    }

    /// Puts new lists in force, less what the lock does not admit.
    pub(crate) fn publish(&self, lists: ServerLists) {
        let lists = Arc::new(
            lists.with_pins(&self.config, self.session().configuration().pins_of(&self.config.name)),
        );
        let before = std::mem::replace(&mut *self.lists.lock(), lists.clone());
        let is_news = |it: &&Difference| before.withheld().get(&it.part) != Some(it);
        let news: Vec<_> = lists.withheld().values().filter(is_news).collect();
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
            changes.push(WithheldChange {
                tool_name: tool,
                change: difference.change(),
                diff: diff.join("\n"),
            });
        }
        if let more @ 1.. = news.len().saturating_sub(MAX_DIFFS) {
            text += &format!("\n  and {more} more");
        }
        self.owner.note(&ServerEvent::Withheld { count: news.len(), changes: &changes });
        let config = self.session().location.options.config.as_deref().map(|path| path.to_string_lossy());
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
