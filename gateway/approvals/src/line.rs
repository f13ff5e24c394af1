//! One styled line of the text that describes a request. Its text is safe to print.

use std::fmt;

use ic_base::text::printable;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Style {
    Heading,
    /// A label and its value.
    Field,
    Warning,
    /// One line of a longer text.
    Quote,
    Hunk,
    Context,
    Added,
    Removed,
}

#[derive(Debug, Clone, Serialize)]
pub struct Line {
    pub style: Style,
    pub label: String,
    pub text: String,
}

impl Style {
    /// What marks a line of this style where there is no colour.
    pub fn marker(self) -> &'static str {
        match self {
            Self::Heading => "",
            Self::Field | Self::Hunk => "  ",
            Self::Warning => "  ! ",
            Self::Quote => "    | ",
            Self::Context => "    ",
            Self::Added => "  + ",
            Self::Removed => "  - ",
        }
    }
}

impl Line {
    pub fn new(style: Style, text: &str) -> Self {
        Self { style, label: String::new(), text: printable(text).into_owned() }
    }

    pub(crate) fn field(label: &str, text: &str) -> Self {
        Self { label: printable(label).into_owned(), ..Self::new(Style::Field, text) }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.style {
            Style::Field => write!(f, "{}{:<12} {}", self.style.marker(), self.label, self.text),
            style => write!(f, "{}{}", style.marker(), self.text),
        }
    }
}
