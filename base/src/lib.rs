//! Reads the files people edit (JSON with comments, YAML, TOML), and reports faults by file and line.
//!
//! Every format is parsed into one JSON value, so a type deserializes the same way from each of them.
//! Lines are looked up only when there is a fault to report.

mod diff;
mod document;
mod explain;
mod json;
mod outline;
mod problem;
mod source;
mod stock;
mod toml;
mod yaml;

pub use diff::line_diff;
pub use document::{Document, Format};
pub use explain::nearest;
pub use json::JSON_SYNTAX;
pub use problem::{Problem, inert};
pub use source::{MAX_FILE_BYTES, Source};
pub use stock::is_stock_value;
