//! A snapshot that loads is stored again unchanged, and the ignore rules in it can be applied.

use std::path::Path;

use ic_undo::Snapshot;

pub(crate) const SEEDS: &[&[u8]] = &[
    b"ic-gateway snapshot 1\0d 1ed 0 0 0 0  \0f 1a4 3e8 3e8 5 9f 0123456789abcdef0123456789abcdef01234567 a b\n\xff\0",
    b"ic-gateway snapshot 1\0R /w\0*.py[cod]\n!keep.*\n/src/**/{a}?/\n\\#x\\ \n\0i 1ed 0 0 0 0  src\0",
];

pub(crate) fn check(input: &[u8]) -> bool {
    let Some(snapshot) = Snapshot::decode(input) else { return false };
    let stored = snapshot.encode();
    let again = Snapshot::decode(&stored).expect("what was stored loads");
    assert_eq!(again.encode(), stored);
    let ignores = |it: &Snapshot| it.is_ignored(Path::new("/w"), Path::new("src/main.pyc"));
    assert_eq!(ignores(&snapshot), ignores(&again));
    true
}
