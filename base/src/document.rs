//! A parsed file that can still say which line a key came from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::explain::explain;
use crate::outline::{Outline, Position};
use crate::{Problem, Source, jsonc, toml, yaml};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// With comments and trailing commas.
    Json,
    Yaml,
    Toml,
}

impl Format {
    /// The format that the extension names, in any letter case. Anything else is JSON.
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("yaml" | "yml") => Self::Yaml,
            Some("toml") => Self::Toml,
            _ => Self::Json,
        }
    }
}

/// A key path is a list of map keys and list indices, such as `["rules", "3", "if"]`.
#[derive(Clone)]
pub struct Document {
    source: Source,
    format: Format,
    value: Value,
    outline: OnceLock<Option<Outline>>,
    /// The offset of each line feed.
    line_ends: OnceLock<Vec<usize>>,
}

impl Document {
    /// Reads a file in the format that its extension names.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Problem> {
        let path = path.as_ref();
        Self::from_source(Source::read(path)?, Format::of(path))
    }

    pub fn load_if_present(path: impl AsRef<Path>) -> Result<Option<Self>, Problem> {
        let path = path.as_ref();
        Source::read_if_present(path)?.map(|source| Self::from_source(source, Format::of(path))).transpose()
    }

    /// Parses embedded text. `name` stands for the file in messages.
    pub fn parse(name: impl Into<PathBuf>, text: &str, format: Format) -> Result<Self, Problem> {
        Self::from_source(Source::new(name, text), format)
    }

    pub fn from_source(source: Source, format: Format) -> Result<Self, Problem> {
        let value = match format {
            Format::Json => jsonc::parse(&source),
            Format::Yaml => yaml::parse(&source),
            Format::Toml => toml::parse(&source),
        }?;
        Ok(Self { source, format, value, outline: OnceLock::new(), line_ends: OnceLock::new() })
    }

    /// The bytes that were parsed.
    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn path(&self) -> &Path {
        self.source.path()
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The whole document, with keys in file order. An empty JSON or YAML file is `Null`.
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn value_at(&self, path: &[&str]) -> Option<&Value> {
        path.iter().try_fold(&self.value, |value, key| match value {
            Value::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => value.get(key),
        })
    }

    pub fn deserialize<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Problem> {
        self.deserialize_at(&[])
    }

    /// Deserializes the value at `path`. An absent value reads as null, so it suits an `Option`.
    pub fn deserialize_at<'a, T: Deserialize<'a>>(&'a self, path: &[&str]) -> Result<T, Problem> {
        serde_path_to_error::deserialize(self.value_at(path).unwrap_or(&Value::Null)).map_err(|error| {
            let below: Vec<String> = error.path().iter().filter_map(key_of).collect();
            let path: Vec<&str> = path.iter().copied().chain(below.iter().map(String::as_str)).collect();
            let (cause, fix) = explain(&error.inner().to_string(), &path, self.value_at(&path));
            self.problem_at(&path, cause, fix)
        })
    }

    /// A problem on the line of `path`, or of its longest prefix that exists.
    pub fn problem_at(&self, path: &[&str], cause: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem::new(self.path(), cause, fix).on_line(self.line_of(path).unwrap_or(1))
    }

    pub fn line_of(&self, path: &[&str]) -> Option<usize> {
        let outline = self.outline.get_or_init(|| match self.format {
            Format::Json => jsonc::outline(&self.source),
            Format::Yaml => yaml::outline(&self.source),
            Format::Toml => toml::outline(&self.source),
        });
        Some(match outline.as_ref()?.find(path)? {
            Position::Offset(offset) => {
                let find = || self.source.text().match_indices('\n').map(|(at, _)| at).collect();
                1 + self.line_ends.get_or_init(find).partition_point(|&end| end < offset)
            }
            Position::Line(line) => line,
        })
    }
}

/// Leaves out the content, which may hold secrets.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Document").field("path", &self.path()).finish_non_exhaustive()
    }
}

fn key_of(segment: &Segment) -> Option<String> {
    match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } | Segment::Enum { variant: key } => Some(key.clone()),
        Segment::Unknown => None,
    }
}
