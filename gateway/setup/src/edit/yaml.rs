//! Edits a block map in YAML text, line by line.

use ic_base::Document;

use super::change::Change;

pub(super) fn edit(document: &Document, parents: &[&str], key: &str, change: &Change<'_>) -> Option<String> {
    let text = document.source().text();
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    let index_of = |at: &[&str]| document.value_at(at).and(document.line_of(at))?.checked_sub(1);
    let parent = index_of(parents)?;
    let parent_indent = indent(lines.get(parent)?);
    let sibling = lines.iter().skip(parent + 1).find(|line| is_content(line)).map(|line| indent(line));
    let depth = sibling.filter(|&depth| depth > parent_indent).unwrap_or(parent_indent + 2);

    let existing = index_of(&[parents, &[key]].concat());
    if let Some(first) = existing {
        let rest = lines.get(first + 1..)?;
        let block = rest.iter().take_while(|line| !is_content(line) || indent(line) > depth);
        let length =
            block.enumerate().filter(|(_, line)| is_content(line)).last().map_or(0, |(last, _)| last + 1);
        lines.drain(first..=first + length);
    }
    if let Change::Set(value) = change {
        // JSON is YAML too, and its quoting is never ambiguous.
        let pad = " ".repeat(depth);
        let fields = value.as_object()?.iter().map(|(name, value)| format!("{pad}  {name}: {value}"));
        let at = existing.unwrap_or(parent + 1);
        lines.splice(at..at, [format!("{pad}{key}:")].into_iter().chain(fields));
    }
    Some(lines.join("\n") + "\n")
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_content(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}
