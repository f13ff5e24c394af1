//! Unicode has several spellings of one name, such as `ä` and `a` with a combining mark. Some servers,
//! asked for a file that does not exist, take one whose name is another spelling of it.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};

use icu_normalizer::ComposingNormalizerBorrowed;

use crate::{Direction, PathEntry, PathError, Resolver, canonical_path};

/// How many folder entries one call may have searched.
pub(crate) const MAX_SEARCHED_NAMES: usize = 200_000;
/// The only ASCII characters that have a second spelling.
const ASCII_WITH_TWINS: [char; 3] = ['K', ';', '`'];

/// The path that such a server would open, if it differs from `path`. `budget` counts down the names that may be
/// compared.
pub(crate) fn equivalent_path(
    path: &Path,
    resolver: &dyn Resolver,
    budget: &Cell<usize>,
) -> Result<Option<PathBuf>, PathError> {
    if !path.to_str().is_some_and(has_other_spellings) {
        return Ok(None);
    }
    let lenient = SpellingResolver { resolver, budget, substituted: Cell::new(false) };
    let reached = canonical_path(path, &lenient)?;
    Ok(lenient.substituted.get().then_some(reached))
}

fn has_other_spellings(text: &str) -> bool {
    !text.is_ascii() || text.contains(ASCII_WITH_TWINS)
}

/// Presents a missing name as a link to an existing name that is another spelling of it.
struct SpellingResolver<'a> {
    resolver: &'a dyn Resolver,
    budget: &'a Cell<usize>,
    substituted: Cell<bool>,
}

impl Resolver for SpellingResolver<'_> {
    fn entry(&self, path: &Path) -> io::Result<PathEntry> {
        let entry = self.resolver.entry(path)?;
        let name = path.file_name().and_then(|name| name.to_str()).filter(|name| has_other_spellings(name));
        let (PathEntry::Missing, Some(folder), Some(name)) = (&entry, path.parent(), name) else {
            return Ok(entry);
        };
        let nfc = ComposingNormalizerBorrowed::new_nfc();
        let wanted = nfc.normalize(name);
        for other in self.resolver.names(folder) {
            let left = self.budget.get().checked_sub(1).ok_or_else(|| {
                io::Error::other(format!("over {MAX_SEARCHED_NAMES} names would have to be compared with it"))
            })?;
            self.budget.set(left);
            if nfc.normalize(&other.to_string_lossy()) == wanted {
                self.substituted.set(true);
                return Ok(PathEntry::Link(other.into()));
            }
        }
        Ok(entry)
    }

    fn git_remote_urls(&self, repository: &Path, remote: Option<&str>, direction: Direction) -> Vec<String> {
        self.resolver.git_remote_urls(repository, remote, direction)
    }
}
