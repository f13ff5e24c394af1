//! What a request would do to a file: the texts for a diff, and plain words for what no diff can show.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::line::Line;

/// The most text that is shown, counting the old and new content of all the files.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// The most lines of old content, and the most of new.
const MAX_TEXT_LINES: usize = 20_000;
/// How much is shown of new content that is binary or too large.
const START_BYTES: usize = 8 << 10;
const CONTEXT_LINES: usize = 3;
const MAX_OTHERS: usize = 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Preview {
    pub path: String,
    /// Empty for a new file, and `None` if the old text is not shown.
    pub before: Option<String>,
    /// `None` if there is no diff.
    pub after: Option<String>,
    /// How many unchanged lines of a large file come before both texts.
    pub skipped_lines: usize,
    pub warnings: Vec<String>,
    /// The other files that the request changes.
    pub others: Vec<Preview>,
    /// How many more there are than `others` can hold.
    pub unlisted: usize,
    /// What a client that may not read the files is told.
    #[serde(skip)]
    pub for_client: Vec<Line>,
    /// A digest of all the content that an approval covers, whether or not it is shown.
    #[serde(skip)]
    pub digest: String,
    #[serde(skip)]
    pub(crate) source: Option<PreviewSource>,
}

/// Makes a new preview by reading the files again, which may block.
#[derive(Clone)]
pub(crate) struct PreviewSource(Arc<dyn Fn() -> Preview + Send + Sync>);

impl PreviewSource {
    pub(crate) fn read_again(&self) -> Preview {
        Preview { source: Some(self.clone()), ..(self.0)() }
    }
}

impl fmt::Debug for PreviewSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PreviewSource")
    }
}

impl Preview {
    /// The change of a file from `old` to `new`, of any size or encoding. `None` stands for no file.
    ///
    /// Requests that differ in these bytes are different requests.
    pub fn of_change(path: &str, old: Option<&[u8]>, new: Option<&[u8]>) -> Self {
        let side = |bytes: Option<&[u8]>| bytes.map(|it| hex::encode(Sha256::digest(it))).unwrap_or_default();
        let mut preview = Self { digest: format!("{}>{}", side(old), side(new)), ..Self::of_path(path) };
        if old.is_some() && new.is_none() {
            preview.warnings.push("The file is deleted.".into());
        }
        preview.compare(old.unwrap_or_default(), new.unwrap_or_default());
        preview
    }

    /// A preview with no diff, which shows nothing until warnings are added to it.
    pub fn of_path(path: &str) -> Self {
        Self { path: path.to_owned(), ..Self::default() }
    }

    /// For a preview of files that may change during the wait. Once `read` gives another digest, the request is
    /// withdrawn and asked anew with that preview.
    #[must_use]
    pub fn following(self, read: impl Fn() -> Self + Send + Sync + 'static) -> Self {
        Self { source: Some(PreviewSource(Arc::new(read))), ..self }
    }

    /// Lists another file, with its diff if there is still room.
    pub fn add(&mut self, mut other: Self) {
        if self.others.len() >= MAX_OTHERS {
            self.unlisted += 1;
            return;
        }
        let files = || self.others.iter().chain([&*self, &other]);
        if !fit(files().flat_map(|it| it.before.as_deref()), files().flat_map(|it| it.after.as_deref())) {
            (other.before, other.after) = (None, None);
            other.warnings.push("This file changes too, but there is no room left to show how.".into());
        }
        self.others.push(other);
    }

    fn compare(&mut self, old: &[u8], new: &[u8]) {
        let is_binary = old.contains(&0) || new.contains(&0);
        let whole = || comparable(old, new).map(|texts| (0, texts));
        let differing = || {
            let (skipped_lines, old, new) = without_common_ends(old, new);
            comparable(old, new).map(|texts| (skipped_lines, texts))
        };
        if let Some((skipped_lines, (before, after))) =
            (!is_binary).then(|| whole().or_else(differing)).flatten()
        {
            (self.skipped_lines, self.before, self.after) = (skipped_lines, Some(before), Some(after));
            for (side, bytes) in [("The file", old), ("The new content", new)] {
                if str::from_utf8(bytes).is_err() {
                    self.warnings.push(format!("{side} is not UTF-8. Its other bytes are shown as \\xNN."));
                }
            }
            return;
        }
        if old == new {
            return self.warnings.push("The content stays the same.".into());
        }
        if !old.is_empty() {
            let why =
                if is_binary { "Binary content has no diff" } else { "The change is too large for a diff" };
            self.warnings.push(format!("{why}. {}", Self::loss(old.len() as u64)));
        }
        let after = comparable(&[], new).filter(|_| !new.contains(&0)).map(|(_, after)| after);
        if after.is_none() && new.len() > START_BYTES {
            self.warnings.push(format!(
                "Of the {} new bytes, only the first {START_BYTES} are shown here.",
                new.len()
            ));
        }
        self.after = after.or_else(|| Some(text(&new[..new.len().min(START_BYTES)])));
    }

    /// The warning for a file of this size that is overwritten unseen.
    pub fn loss(bytes: u64) -> String {
        format!("The existing file ({bytes} bytes) is replaced, and whatever the new content lacks is lost.")
    }
}

fn comparable(old: &[u8], new: &[u8]) -> Option<(String, String)> {
    let texts = (old.len() + new.len() <= MAX_TEXT_BYTES).then(|| (text(old), text(new)));
    texts.filter(|(before, after)| fit([&**before].into_iter(), [&**after].into_iter()))
}

fn fit<'a>(before: impl Iterator<Item = &'a str>, after: impl Iterator<Item = &'a str>) -> bool {
    let add = |(bytes, lines): (usize, usize), text: &str| {
        (bytes + text.len(), lines + text.bytes().filter(|byte| matches!(byte, b'\n' | b'\r')).count())
    };
    let (before, after) = (before.fold((0, 0), add), after.fold((0, 0), add));
    before.0 + after.0 <= MAX_TEXT_BYTES && before.1.max(after.1) <= MAX_TEXT_LINES
}

fn text(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// Cuts off the lines that both texts start and end with, and also returns how many were cut from the start.
fn without_common_ends<'a>(old: &'a [u8], new: &'a [u8]) -> (usize, &'a [u8], &'a [u8]) {
    let lines = |bytes: &'a [u8]| bytes.split_inclusive(|byte| *byte == b'\n');
    let same = |(old, new): &(&[u8], &[u8])| old == new;
    let leading = lines(old).zip(lines(new)).take_while(same).count().saturating_sub(CONTEXT_LINES);
    let start: usize = lines(old).take(leading).map(<[u8]>::len).sum();
    let (old, new) = (&old[start..], &new[start..]);
    let trailing =
        lines(old).rev().zip(lines(new).rev()).take_while(same).count().saturating_sub(CONTEXT_LINES);
    let end: usize = lines(old).rev().take(trailing).map(<[u8]>::len).sum();
    (leading, &old[..old.len() - end], &new[..new.len() - end])
}
