//! Shows a pull or a build on stderr: a line for each step, and a spinner on a terminal.

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::time::Duration;

use bollard::models::ProgressDetail;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use crate::error::plain;

const REMEMBERED_LINES: usize = 15;
const MAX_LAYERS: usize = 256;
const TICK: Duration = Duration::from_millis(120);

pub(crate) struct Progress {
    bar: ProgressBar,
    /// Printed with the first progress report, so that an immediate error is not preceded by it.
    title: Option<String>,
    /// Bytes downloaded, of each layer.
    layers: HashMap<String, u64>,
    lines: VecDeque<String>,
}

impl Progress {
    pub(crate) fn new(title: String) -> Self {
        let bar = ProgressBar::new_spinner();
        if let Ok(style) = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}") {
            bar.set_style(style);
        }
        bar.enable_steady_tick(TICK);
        Self { bar, title: Some(title), layers: HashMap::new(), lines: VecDeque::new() }
    }

    pub(crate) fn layer(&mut self, id: Option<String>, status: Option<String>, at: Option<ProgressDetail>) {
        if let Some(title) = self.title.take() {
            self.print(&format!("ic-gateway: {title}"));
        }
        if let (Some(id), Some("Downloading"), Some(bytes)) =
            (id, status.as_deref(), at.and_then(|at| at.current))
            && self.layers.len() < MAX_LAYERS
        {
            self.layers.insert(id, bytes.unsigned_abs());
            let total = self.layers.values().copied().fold(0, u64::saturating_add);
            self.bar.set_message(format!("{} downloaded", HumanBytes(total)));
        }
    }

    pub(crate) fn output(&mut self, text: &str) {
        // The builder colours what a step writes to stderr.
        let text = text.replace("\x1b[91m", "").replace("\x1b[0m", "");
        for line in text.lines().map(plain).filter(|line| !line.is_empty() && !line.starts_with("--->")) {
            if line.starts_with("Step ") {
                self.print(&format!("  {line:.100}"));
                self.lines.clear();
                continue;
            }
            self.bar.set_message(line.clone());
            if self.lines.len() == REMEMBERED_LINES {
                self.lines.pop_front();
            }
            self.lines.push_back(line);
        }
    }

    /// The last lines of the current step's output, each preceded by a line break.
    pub(crate) fn last_lines(&self) -> String {
        self.lines.iter().map(|line| format!("\n  {line}")).collect()
    }

    fn print(&self, line: &str) {
        let _ = self.bar.suspend(|| writeln!(std::io::stderr(), "{line}"));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
