//! How what a server offers differs from its pins.

use std::fmt;
use std::time::Duration;

use ic_base::text::printable;
use serde::Serialize;
use serde_json::Value;

use super::pins::Pins;

/// After this long the diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(50);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Part {
    Tool(String),
    Instructions,
}

impl Part {
    pub fn tool(&self) -> Option<&str> {
        if let Self::Tool(name) = self { Some(name) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Changed,
    Removed,
    /// It cannot be pinned, so it is never offered under a lock.
    Ambiguous,
}

#[derive(Clone, PartialEq)]
pub struct Difference {
    pub part: Part,
    pinned: Option<Value>,
    live: Option<Value>,
}

impl Pins {
    pub fn differences(&self, live: &Self) -> Vec<Difference> {
        let mut differences = Vec::new();
        if self.instructions != live.instructions {
            let [pinned, live] = [self, live].map(|pins| pins.instructions.clone().map(Value::from));
            differences.push(Difference { part: Part::Instructions, pinned, live });
        }
        for name in live.tools.keys().chain(self.tools.keys().filter(|name| !live.tools.contains_key(*name)))
        {
            let (pinned, live) = (self.tools.get(name), live.tools.get(name));
            if pinned != live || live.is_some_and(Value::is_null) {
                let part = Part::Tool(name.clone());
                differences.push(Difference { part, pinned: pinned.cloned(), live: live.cloned() });
            }
        }
        differences
    }

    pub fn accept(&mut self, difference: &Difference) {
        match (&difference.part, &difference.live) {
            (Part::Instructions, live) => {
                self.instructions = live.as_ref().and_then(Value::as_str).map(str::to_owned);
            }
            (Part::Tool(_), Some(Value::Null)) => {}
            (Part::Tool(name), Some(live)) => drop(self.tools.insert(name.clone(), live.clone())),
            (Part::Tool(name), None) => drop(self.tools.remove(name)),
        }
    }
}

impl Difference {
    pub fn change(&self) -> ChangeKind {
        match (&self.pinned, &self.live) {
            (_, Some(Value::Null)) => ChangeKind::Ambiguous,
            (_, None) => ChangeKind::Removed,
            (None, Some(_)) => ChangeKind::Added,
            (Some(_), Some(_)) => ChangeKind::Changed,
        }
    }

    /// The lines of a unified diff, safe for a terminal.
    pub fn diff(&self) -> Vec<String> {
        if matches!(self.change(), ChangeKind::Ambiguous | ChangeKind::Removed) {
            return Vec::new();
        }
        // A description of many lines is compared line by line.
        let view = |side: &Option<Value>| {
            side.as_ref()
                .map(|value| format!("{value:#}\n").replace("\\n", "\\n\n      "))
                .unwrap_or_default()
        };
        let (old, new) = (view(&self.pinned), view(&self.live));
        let diff = ic_base::line_diff(&old, &new, DIFF_TIME);
        diff.unified_diff().to_string().lines().map(|line| printable(line).into_owned()).collect()
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Part::Tool(name) = &self.part else { return f.write_str("its instructions have changed") };
        let change = match self.change() {
            ChangeKind::Added => "is new",
            ChangeKind::Changed => "has changed",
            ChangeKind::Removed => "is gone",
            ChangeKind::Ambiguous => {
                "cannot be pinned: it repeats a key, is nested too deeply or is not valid text"
            }
        };
        write!(f, "the tool `{:.200}` {change}", printable(name))
    }
}
