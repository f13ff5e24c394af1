//! What the other crates share: careful file operations, text escaping, raw JSON, and documents.
//!
//! A [`Document`] is a file that people edit (JSON with comments, YAML or TOML). Every format is parsed into
//! one JSON value, so a type deserializes the same way from each. A fault is reported by file and line.

mod diff;
mod document;
mod explain;
pub mod files;
pub mod host;
pub mod json;
mod jsonc;
mod outline;
mod problem;
mod source;
mod stock;
pub mod text;
mod toml;
mod yaml;

pub use diff::line_diff;
pub use document::{Document, Format};
pub use explain::nearest;
pub use jsonc::JSON_SYNTAX;
pub use problem::Problem;
pub use source::{MAX_FILE_BYTES, Source};
pub use stock::is_stock_value;
