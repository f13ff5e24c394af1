//! Shows how a file differs from its trusted content: what it says, without its secrets.

use std::time::Duration;

use ic_base::text::printable;
use ic_base::{Document, Format};

use crate::masking::Masks;
use crate::{Source, dotenv};

/// After this long the diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// The two sides to compare.
pub(super) fn views(trusted: Option<&Source>, current: &Source) -> (String, String) {
    let mut masks = Masks::default();
    let old = trusted.map(|source| view(source, &mut masks)).unwrap_or_default();
    masks.trust_those_seen();
    (old, view(current, &mut masks))
}

pub(super) fn render(old: &str, new: &str) -> String {
    if old == new {
        return "Nothing that the gateway reads from it has changed.\n".to_owned();
    }
    let diff = ic_base::line_diff(old, new, DIFF_TIME);
    diff.unified_diff()
        .context_radius(5)
        .to_string()
        .lines()
        .map(|line| printable(line).into_owned() + "\n")
        .collect()
}

/// The parsed content, so that no escape, anchor or comment can make the text say something else.
fn view(source: &Source, masks: &mut Masks) -> String {
    let name = source.path().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let format = Format::of(source.path());
    let is_dotenv = name == ".env" || name.ends_with(".env");
    match Document::from_source(source.clone(), format) {
        Ok(document) if !is_dotenv && document.value().is_object() => {
            let mut value = document.value().clone();
            masks.apply("", &mut value);
            format!("{value:#}\n")
        }
        Err(problem) if format != Format::Json || name.ends_with(".json") => format!("({})\n", problem.cause),
        _ => {
            let variables = dotenv::parse(source, &mut Vec::new());
            variables.iter().map(|(name, value)| format!("{name}={}\n", masks.label(value))).collect()
        }
    }
}
