//! Keeps docs/reference/security.md from promising what no test checks.

use std::fs;
use std::path::Path;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference");

/// Whether a table row's last cell is one or more links, each from a function's name to the file that has it.
fn names_its_tests(row: &str) -> bool {
    let exists = |link: &str| {
        let (name, file) = link.trim().strip_prefix("[`")?.strip_suffix(')')?.split_once("`](")?;
        let source = fs::read_to_string(Path::new(DOCS).join(file)).ok()?;
        Some(["fn", "def"].iter().any(|keyword| source.contains(&format!("{keyword} {name}("))))
    };
    row.rsplit('|').nth(1).is_some_and(|cell| cell.split("<br>").all(|link| exists(link) == Some(true)))
}

#[test]
fn every_promise_names_tests_that_exist() {
    let page = fs::read_to_string(Path::new(DOCS).join("security.md")).unwrap();
    let promises = page.split("\n## ").find(|section| section.starts_with("Promises")).unwrap();
    let rows: Vec<_> =
        promises.lines().filter(|line| line.starts_with("| ") && !line.starts_with("| Promise |")).collect();
    for row in &rows {
        assert!(names_its_tests(row), "a test is missing, renamed or moved: {row}");
    }
    assert!(!names_its_tests(&rows[0].replacen("[`", "[`no_such_", 1)));
    assert!(!names_its_tests("| A promise with no test | |"));
}
