//! Where each key and list item of a document starts.

/// The children of a map or list, each with its key (or index) and its position in the text.
#[derive(Debug, Clone, Default)]
pub(crate) struct Outline(pub(crate) Vec<(String, Position, Outline)>);

#[derive(Debug, Clone, Copy)]
pub(crate) enum Position {
    Offset(usize),
    Line(usize),
}

impl Outline {
    /// The position of `path`, or of its longest prefix that exists.
    pub(crate) fn find(&self, path: &[&str]) -> Option<Position> {
        let (first, rest) = path.split_first()?;
        let (_, position, children) = self.0.iter().find(|(key, ..)| key == first)?;
        children.find(rest).or(Some(*position))
    }
}
