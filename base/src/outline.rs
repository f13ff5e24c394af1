//! Where each key and list item of a document starts.

use std::collections::HashMap;

/// The children of a map or list by key (or index), each with its position in the text.
#[derive(Debug, Clone, Default)]
pub(crate) struct Outline(pub(crate) HashMap<String, (Position, Outline)>);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Position {
    Offset(usize),
    Line(usize),
}

impl Outline {
    /// The position of `path`, or of its longest prefix that exists.
    pub(crate) fn find(&self, path: &[&str]) -> Option<Position> {
        let (first, rest) = path.split_first()?;
        let (position, children) = self.0.get(*first)?;
        children.find(rest).or(Some(*position))
    }
}
