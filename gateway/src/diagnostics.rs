//! The gateway's own messages, on stderr: plain lines for a person or JSON for a collector.

use std::fmt;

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

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// The log belongs to the whole process, so the test runs itself again to write one.
    #[test]
    fn the_last_200_warnings_are_held() {
        const COUNT: &str = "WARNINGS_TO_HOLD";
        if let Ok(count) = std::env::var(COUNT) {
            install(LogFormat::Text);
            let _held = ic_session::hold_messages();
            return (0..count.parse().unwrap()).for_each(|number: usize| tracing::warn!("{number}"));
        }
        for count in [200, 201] {
            let mut again = Command::new(std::env::current_exe().unwrap());
            again.arg("the_last_200_warnings_are_held").env(COUNT, count.to_string());
            let expected: String =
                (count - 200..count).map(|it| format!("ic-gateway: warning: {it}\n")).collect();
            assert_eq!(String::from_utf8(again.output().unwrap().stderr).unwrap(), expected);
        }
    }
}
