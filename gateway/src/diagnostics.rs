//! The gateway's own messages, on stderr: plain lines for a person or JSON for a collector.

use std::fmt;
use std::io::Write;

use ic_agent::write;
use ic_session::{Stderr, are_messages_held};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

pub(crate) fn install(format: LogFormat) {
    // Libraries may log URLs and headers, so only the messages of our own crates are written.
    let ours = Targets::new().with_target("ic_", LevelFilter::INFO);
    // While messages are held back, notices are dropped, because they would be out of date when shown.
    let writer = (|| Stderr).with_filter(|event| *event.level() <= Level::WARN || !are_messages_held());
    let builder = tracing_subscriber::fmt().with_writer(writer).log_internal_errors(false);
    match format {
        LogFormat::Text => builder.event_format(Plain).finish().with(ours).init(),
        LogFormat::Json => builder.json().flatten_event(true).with_target(false).finish().with(ours).init(),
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
