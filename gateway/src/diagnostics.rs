//! The gateway's own messages, on stderr: plain lines for a person or JSON for a collector.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Write, stderr};
use std::time::Duration;

use parking_lot::Mutex;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Of more messages than this, the oldest go.
const MAX_HELD: usize = 200;

/// The messages that wait while an agent has the screen.
static HELD: Mutex<Option<VecDeque<Vec<u8>>>> = Mutex::new(None);

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

pub(crate) fn install(format: LogFormat) {
    // Libraries may log URLs and headers, so only our own crates are heard.
    let ours = Targets::new().with_target("ic_", LevelFilter::INFO);
    // A mere notice would be stale by the time that it could be shown.
    let writer = (|| Stderr).with_filter(|event| *event.level() <= Level::WARN || HELD.lock().is_none());
    let builder = tracing_subscriber::fmt().with_writer(writer).log_internal_errors(false);
    match format {
        LogFormat::Text => builder.event_format(Plain).finish().with(ours).init(),
        LogFormat::Json => builder.json().flatten_event(true).with_target(false).finish().with(ours).init(),
    }
}

/// Holds warnings and errors back until the result is dropped.
pub(crate) fn hold() -> Holding {
    HELD.lock().get_or_insert_default();
    Holding
}

pub(crate) struct Holding;

impl Drop for Holding {
    fn drop(&mut self) {
        let held = HELD.lock().take();
        held.into_iter().flatten().for_each(|message| drop(Stderr.write(&message)));
    }
}

/// Each write is one whole message.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        if let Some(held) = &mut *HELD.lock() {
            held.drain(..held.len().saturating_sub(MAX_HELD - 1));
            held.push_back(message.to_vec());
        // A message is dropped if stderr is full, or a reader that has stopped would stop every client.
        } else if ic_audit::has_room(stderr(), Duration::ZERO) {
            stderr().write_all(message)?;
        }
        Ok(message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let label = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        write!(out, "ic-gateway: {label}")?;
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}
