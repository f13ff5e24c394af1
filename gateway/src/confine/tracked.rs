//! Tells which of the gateway's files in the workspace git already has a copy of.
//!
//! Hiding such a file keeps nothing secret, and makes `git add .`, `commit -a` and `diff` fail on it.

use std::path::Path;

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};

use crate::plain_file;

/// Server lists, policies and lock files. A `.env` is often a tracked template that is about to be filled in.
const ENDINGS: [&str; 6] = ["json", "jsonc", "yaml", "yml", "toml", "lock"];
const MAX_BYTES: u64 = 32 << 20;

/// Whether the index holds the object id of the file as it is now, or of each file in the folder. An
/// agent can write the index, but cannot put the id there without knowing the text.
pub(super) fn is_in_git(workspace: &Path, path: &Path) -> bool {
    let files: Vec<_> = match path.strip_prefix(workspace).map(|_| path.read_dir()) {
        Ok(Ok(entries)) => entries.flatten().map(|entry| entry.path()).collect(),
        Ok(Err(_)) => vec![path.to_owned()],
        Err(_) => return false,
    };
    let ids: Option<Vec<_>> = files.iter().map(|file| object_id(file)).collect();
    ids.filter(|ids| !ids.is_empty()).is_some_and(|ids| {
        let index = plain_file::read(&workspace.join(".git/index"), MAX_BYTES).unwrap_or_default();
        ids.iter().all(|id| memchr::memmem::find(&index, id.as_ref()).is_some())
    })
}

fn object_id(file: &Path) -> Option<ring::digest::Digest> {
    file.extension().filter(|ending| ENDINGS.iter().any(|known| ending == known))?;
    let text = plain_file::read(file, MAX_BYTES).ok().filter(|text| !text.is_empty())?;
    let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    hash.update(format!("blob {}\0", text.len()).as_bytes());
    hash.update(&text);
    Some(hash.finish())
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::confine::testing::Scene;

    #[test]
    fn an_index_of_32_mib_is_searched_to_its_end() {
        let scene = Scene::new();
        let file = scene.write("workspace/servers.json", "{}");
        let id = object_id(&file).unwrap();
        for (bytes, is_searched) in [(32 << 20, true), ((32 << 20) + 1, false)] {
            let index = File::create(scene.write("workspace/.git/index", "")).unwrap();
            index.set_len(bytes).unwrap();
            index.write_all_at(id.as_ref(), (32 << 20) - 20).unwrap();
            assert_eq!(is_in_git(&scene.path("workspace"), &file), is_searched);
        }
    }
}
