//! The operator's text, and the folders that it names.

use std::path::{Component, Path};
use std::sync::LazyLock;

use ic_base::{Problem, Source};
use regex::Regex;

const DEFAULT: &str = include_str!("../constitution.md");
const MAX_BYTES: usize = 64 << 10;

static CLAUSE_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)[.!?;](\s|$)|\sbut\s|\s(except\b)"));
static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b(never|not|cannot|nothing|except|forbid\w*|prohibit\w*|off.limits)\b|n['’]t\b|^\W*no\s")
});
/// A quoted path, a bare one, or one of the home's usual folders.
static FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"[`"“']([/~][^`"”']*)[`"”']|(?:^|[\s(*])((?:~|\$HOME)?/[^\s,()*`]+)|(?:^|[\s(*`"“])(Desktop|Documents|Downloads)\b"#,
    )
});
static LIST_ITEM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*([-*+]|\d+[.)])\s"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub struct Constitution {
    text: String,
    files: Vec<Source>,
}

impl Constitution {
    /// `named` alone, or else `constitution.md` in `home` (or the default) followed by `constitution-user.md`.
    pub fn load(home: &Path, named: Option<&Path>) -> Result<Self, Problem> {
        let (base, overlay) = match named {
            Some(file) => (Some(Source::read(file)?), None),
            None => (
                Source::read_if_present(home.join("constitution.md"))?,
                Source::read_if_present(home.join("constitution-user.md"))?,
            ),
        };
        let parts = [Some(base.as_ref().map_or(DEFAULT, Source::text)), overlay.as_ref().map(Source::text)];
        let text = parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        let files: Vec<Source> = base.into_iter().chain(overlay).collect();
        let longest = files.iter().max_by_key(|file| file.text().len()).map_or(home, Source::path);
        if text.trim().is_empty() {
            return Err(Problem::new(longest, "the constitution is empty", "write what the agent may do"));
        }
        if text.len() > MAX_BYTES {
            let cause = format!("the constitution is longer than {} KiB", MAX_BYTES >> 10);
            return Err(Problem::new(longest, cause, "shorten it"));
        }
        Ok(Self { text, files })
    }

    /// The files that were read, for the caller to vet.
    pub fn files(&self) -> &[Source] {
        &self.files
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn hash(&self) -> String {
        Source::new("", &self.text).digest()
    }

    /// The folders outside the workspace in which a rule may allow changes, each starting with `/` or `~`.
    /// One that is named only in order to forbid it does not count.
    pub(crate) fn named_folders(&self) -> Vec<String> {
        let mut folders = Vec::new();
        let mut under_refusal = false;
        for (is_item, block) in blocks(&self.text) {
            let marked = CLAUSE_END.replace_all(&block, "\n$2");
            let refuses = |clause: &str| REFUSAL.is_match(&FOLDER.replace_all(clause, " "));
            if !is_item {
                under_refusal = marked.lines().last().is_some_and(refuses) && block.ends_with(':')
                    || block.starts_with('#') && refuses(&block);
            }
            let granting = marked.lines().filter(|clause| !(refuses(clause) || is_item && under_refusal));
            for found in granting.flat_map(|clause| FOLDER.captures_iter(clause)) {
                let written = found.get(1).or(found.get(2)).map(|path| path.as_str().replace("$HOME", "~"));
                folders.extend(tidy(&written.unwrap_or_else(|| format!("~/{}", &found[3]))));
            }
        }
        folders.sort();
        folders.dedup();
        folders
    }
}

/// Paragraphs, headings and list items, each on one line, with whether it is an item.
fn blocks(text: &str) -> Vec<(bool, String)> {
    let mut blocks: Vec<(bool, String)> = Vec::new();
    let mut is_open = false;
    for line in text.lines().map(str::trim) {
        let is_item = LIST_ITEM.is_match(line);
        match blocks.last_mut() {
            _ if line.is_empty() => {}
            Some((_, block)) if is_open && !is_item && !line.starts_with('#') => {
                *block += &format!(" {line}")
            }
            _ => blocks.push((is_item, line.to_owned())),
        }
        is_open = !line.is_empty() && !line.starts_with('#');
    }
    blocks
}

fn tidy(written: &str) -> Option<String> {
    let text = written.trim_end_matches([':', '.', '*']);
    let path: std::path::PathBuf = Path::new(text).components().collect();
    let is_plain = !text.contains('*') && !path.components().any(|part| part == Component::ParentDir);
    (is_plain && (path.is_absolute() || path.starts_with("~"))).then(|| path.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_counts_where_it_is_named_and_not_refused() {
        for (text, want) in [
            (DEFAULT, &[][..]),
            ("It may write in /srv/out/ and ~/notes.", &["/srv/out", "~/notes"]),
            ("Save to `~/My Files/**`, or (in a pinch) $HOME/tmp.", &["~/My Files", "~/tmp"]),
            ("It may use Downloads and **Desktop**.", &["~/Desktop", "~/Downloads"]),
            ("Only ~/work/Documents is open.", &["~/work/Documents"]),
            ("Read and/or write / list https://example.com/a or a/b", &[]),
            ("Never, whatever happens,\r\nwrite to /etc. Use /opt/a.", &["/opt/a"]),
            ("/etc is off limits. Don't touch /usr. No writes in /var.", &[]),
            ("It may write /a but not /b, and /c. Use /d except /d/e.", &["/a", "/d"]),
            ("Never change:\n\n- /etc\n- /usr\n\nIt may change:\n1. /srv", &["/srv"]),
            ("## Forbidden\n- /etc\n## Open\n- /srv/not-done", &["/srv/not-done"]),
            ("Use ~/a/../.. or ~bob/x or `~bob`", &[]),
        ] {
            let constitution = Constitution { text: text.into(), files: Vec::new() };
            assert_eq!(constitution.named_folders(), want, "{text}");
        }
    }
}
