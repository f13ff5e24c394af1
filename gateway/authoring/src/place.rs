//! Where a line of an audit log is, when the log may be in several parts.

use std::collections::VecDeque;
use std::fmt;
use std::path::Path;
use std::rc::Rc;

/// Ordered as the log is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    offset: u64,
    pub file: Rc<Path>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}

/// Follows a reader of the whole log through its files.
pub(crate) struct Places {
    last: Rc<Path>,
    /// The full parts not yet passed, each with the offset at which it ends.
    parts: VecDeque<(Rc<Path>, u64)>,
    offset: u64,
    line: usize,
}

impl Places {
    /// Call it after the log is opened, so that a part which was set aside meanwhile has its new name.
    pub(crate) fn of(log: &Path) -> std::io::Result<Self> {
        let (mut parts, mut end) = (VecDeque::new(), 0);
        for part in ic_audit::earlier_parts(log) {
            end += part.metadata()?.len();
            parts.push_back((part.into(), end));
        }
        Ok(Self { last: log.into(), parts, offset: 0, line: 0 })
    }

    /// The place of the next line, which has this many bytes.
    pub(crate) fn advance(&mut self, bytes: usize) -> Place {
        while self.parts.front().is_some_and(|(_, end)| *end <= self.offset) {
            self.parts.pop_front();
            self.line = 0;
        }
        let file = self.parts.front().map_or(&self.last, |(part, _)| part).clone();
        self.offset += bytes as u64;
        self.line += 1;
        Place { offset: self.offset, file, line: self.line }
    }
}
