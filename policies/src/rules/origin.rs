//! Where a rule was written.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use ic_base::{Document, Format, Source};

/// A policy file. It is parsed again if a line is asked for, so a running gateway holds only its text.
#[derive(Debug)]
pub(crate) struct PolicyText {
    source: Source,
    format: Format,
    document: OnceLock<Option<Document>>,
}

impl PolicyText {
    pub(crate) fn of(document: &Document) -> Arc<Self> {
        Arc::new(Self {
            source: document.source().clone(),
            format: document.format(),
            document: OnceLock::new(),
        })
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Origin {
    pub file: Arc<PolicyText>,
    /// `rules`, `guards` or `invariants`.
    pub section: &'static str,
    pub position: usize,
}

impl Origin {
    /// For a built-in policy, its name.
    pub(crate) fn path(&self) -> &Path {
        self.file.source.path()
    }

    /// The line of these keys within the rule, or of as many of them as it has.
    pub(crate) fn line_of(&self, keys: &[&str]) -> Option<usize> {
        let PolicyText { source, format, document } = &*self.file;
        let document = document.get_or_init(|| Document::from_source(source.clone(), *format).ok());
        document.as_ref()?.line_of(&[&[self.section, &self.position.to_string()], keys].concat())
    }
}
