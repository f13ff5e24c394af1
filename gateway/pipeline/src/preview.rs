//! What a call would do to files: shown to the approver, and held to by the approval.

use std::collections::BTreeSet;
use std::path::Path;

use ic_approvals::Preview;
use ic_approvals::view::{Line, Style};
use ic_audit::Redactor;
use ic_policy::{ResolvedValue, Role};
use ic_session::Unapproved;
use serde_json::Value;

use crate::disk::{Content, Disk, MAX_FOLDER_ENTRIES};

const MAX_EDITS: usize = 100;
/// The arguments that name what a copy or a move puts at its destination, in lower case and without `_`.
const SOURCE_ARGUMENTS: [&str; 7] = ["source", "sources", "sourcepath", "src", "from", "frompath", "oldpath"];
const SEE_ELSEWHERE: &str = "Run `ic-gateway approvals` to see the changes.";

/// `None` for a call that changes and sends no file. `arguments` have their paths resolved.
pub(crate) async fn preview_changes(
    arguments: &str,
    values: &[ResolvedValue],
    redactor: Redactor,
) -> Result<Option<Preview>, Unapproved> {
    let Some(changes) = FileChanges::of(serde_json::from_str(arguments).unwrap_or_default(), values) else {
        return Ok(None);
    };
    let looked = tokio::task::spawn_blocking(move || {
        let (preview, is_covered) = changes.look(&redactor);
        is_covered.then(|| preview.following(move || changes.look(&redactor).0))
    });
    let cause = match looked.await {
        Ok(Some(preview)) => return Ok(Some(preview)),
        Ok(None) => format!(
            "the folder has over {MAX_FOLDER_ENTRIES} entries, or one that cannot be listed, so no approval can \
             cover its content; move it in parts"
        ),
        Err(error) => error.to_string(),
    };
    Err(Unapproved::CannotShow(cause))
}

struct FileChanges {
    arguments: Value,
    written: BTreeSet<String>,
    /// What lands at the one written path.
    sources: BTreeSet<String>,
    deleted: BTreeSet<String>,
    read: BTreeSet<String>,
    /// What the policy lets the client read unasked.
    readable: BTreeSet<String>,
}

impl FileChanges {
    fn of(arguments: Value, values: &[ResolvedValue]) -> Option<Self> {
        let paths = |wanted: &dyn Fn(&ResolvedValue) -> bool| -> BTreeSet<String> {
            values.iter().filter(|it| wanted(it)).map(|it| it.value.clone()).collect()
        };
        let [mut written, deleted, read] =
            [Role::WritePath, Role::DeletePath, Role::ReadPath].map(|role| paths(&|it| it.role == role));
        let is_sent = !read.is_empty() && values.iter().any(|it| it.role.is_url());
        if written.is_empty() && deleted.is_empty() && !is_sent {
            return None;
        }
        let mut sources = paths(&|it| it.role.is_path() && is_named_as_source(&arguments, &it.value));
        sources.extend(deleted.difference(&written).cloned());
        if written.difference(&sources).count() == 1 {
            written = &written - &sources;
        } else {
            sources.clear();
        }
        let deleted = &(&deleted - &sources) - &written;
        let read = &(&(&read - &sources) - &written) - &deleted;
        let readable = paths(&|it| it.role == Role::ReadPath && !it.escalated);
        Some(Self { arguments, written, sources, deleted, read, readable })
    }

    /// Also says whether the digest covers all that would land.
    fn look(&self, redactor: &Redactor) -> (Preview, bool) {
        let (mut disk, mut shown) = (Disk::new(redactor), Shown::default());
        for path in self.written.iter().map(Path::new) {
            if self.sources.is_empty() {
                self.write(path, &disk.read(path), &mut shown);
            }
            self.sources.iter().for_each(|source| self.land(source, path, &mut disk, &mut shown));
        }
        let is_covered = !disk.is_partial;
        self.deleted.iter().for_each(|path| delete(path.as_ref(), &mut disk, &mut shown));
        self.read.iter().for_each(|path| drop(disk.read(path.as_ref())));

        let mut preview = shown.files.unwrap_or_default();
        (preview.for_client, preview.digest) = (shown.for_client, disk.digest());
        (preview, is_covered)
    }

    fn write(&self, path: &Path, old: &Content, shown: &mut Shown) {
        let alone = |key| self.arguments.get(key).filter(|_| self.written.len() == 1);
        let new =
            match (alone("content").and_then(Value::as_str), alone("edits").and_then(Value::as_array), old) {
                (Some(content), None, _) => {
                    shown.warn_client_of_loss(path, old);
                    Some(content.to_owned())
                }
                // Servers edit a file as UTF-8, and so lose the bytes that are not.
                (None, Some(edits), Content::File(bytes)) if edits.len() <= MAX_EDITS => {
                    edits.iter().try_fold(String::from_utf8_lossy(bytes).into_owned(), apply)
                }
                _ => None,
            };
        match (new, size(old)) {
            (Some(new), _) => shown.add(change(path, old, &Content::File(new.into_bytes()))),
            (None, Some(size)) => shown.add(warning(
                path,
                format!("There is no diff for this call. It may overwrite the existing file ({size} bytes)."),
            )),
            (None, None) => {}
        }
    }

    fn land(&self, source: &str, destination: &Path, disk: &mut Disk, shown: &mut Shown) {
        let root = Path::new(source);
        let goes_inside = destination.is_dir() && (self.sources.len() > 1 || !root.is_dir());
        let base = root.parent().filter(|_| goes_inside).unwrap_or(root);
        let is_shared = self.readable.contains(source) && root.is_file();
        if !is_shared {
            shown.tell_client(&format!("This form does not show what {source} holds. {SEE_ELSEWHERE}"));
        }
        disk.walk(root, |disk, path, new| {
            let target: std::path::PathBuf =
                destination.iter().chain(path.strip_prefix(base).unwrap_or(path)).collect();
            let old = disk.read(&target);
            if path == root {
                shown.warn_client_of_loss(&target, &old);
            }
            if is_shared {
                shown.for_client.extend(ic_approvals::view::changes(&change(
                    &target,
                    &Content::Missing,
                    &new,
                )));
            }
            if !matches!(new, Content::Folder) {
                shown.add(change(&target, &old, &new));
            }
        });
    }
}

#[derive(Default)]
struct Shown {
    files: Option<Preview>,
    for_client: Vec<Line>,
}

impl Shown {
    fn add(&mut self, file: Preview) {
        match &mut self.files {
            Some(first) => first.add(file),
            None => self.files = Some(file),
        }
    }

    fn tell_client(&mut self, warning: &str) {
        self.for_client.push(Line::new(Style::Warning, warning));
    }

    fn warn_client_of_loss(&mut self, path: &Path, old: &Content) {
        if let Some(size) = size(old) {
            self.tell_client(&format!("{}: {} {SEE_ELSEWHERE}", path.display(), Preview::loss(size)));
        }
    }
}

fn is_named_as_source(arguments: &Value, path: &str) -> bool {
    arguments.as_object().into_iter().flatten().any(|(key, value)| {
        SOURCE_ARGUMENTS.contains(&&*key.to_lowercase().replace('_', ""))
            && (value == path || value.as_array().is_some_and(|all| all.iter().any(|it| it == path)))
    })
}

fn apply(text: String, edit: &Value) -> Option<String> {
    let (old, new) = (edit["oldText"].as_str()?, edit["newText"].as_str()?);
    text.contains(old).then(|| text.replacen(old, new, 1))
}

fn delete(root: &Path, disk: &mut Disk, shown: &mut Shown) {
    let (mut files, mut bytes) = (0_u64, 0_u64);
    disk.walk(root, |_, path, content| match &content {
        Content::File(old) if path == root => {
            shown.add(Preview::of_change(&root.to_string_lossy(), Some(old), None))
        }
        Content::Folder | Content::Missing => {}
        _ => (files, bytes) = (files + 1, bytes.saturating_add(size(&content).unwrap_or(0))),
    });
    if files > 0 || disk.is_partial {
        let more = if disk.is_partial { ", and more that were not counted" } else { "" };
        shown.add(warning(
            root,
            format!("Files here that the call may delete: {files} ({bytes} bytes){more}."),
        ));
    }
}

fn change(path: &Path, old: &Content, new: &Content) -> Preview {
    let unseen = |text: &str| warning(path, text.to_owned());
    let mut preview = match (old, new) {
        (Content::File(old), Content::File(new)) => {
            return Preview::of_change(&path.to_string_lossy(), Some(old), Some(new));
        }
        (_, Content::File(new)) => Preview::of_change(&path.to_string_lossy(), None, Some(new)),
        (_, Content::Unread(size)) => {
            unseen(&format!("{size} bytes land here, too many to show or not readable."))
        }
        (_, Content::Link(target)) => unseen(&format!("This becomes a link to {}.", target.display())),
        (_, Content::Missing) => return unseen("The source does not exist."),
        (_, Content::Folder | Content::Other) => unseen("What lands here is not an ordinary file."),
    };
    if let Some(size) = size(old) {
        preview.before = None;
        preview.warnings.insert(0, format!("There is no diff. {}", Preview::loss(size)));
    }
    preview
}

fn warning(path: &Path, text: String) -> Preview {
    let mut preview = Preview::of_path(&path.to_string_lossy());
    preview.warnings.push(text);
    preview
}

/// The file's size, or `None` if it is empty or not a file.
fn size(content: &Content) -> Option<u64> {
    let size = match content {
        Content::File(bytes) => bytes.len() as u64,
        Content::Unread(size) => *size,
        _ => 0,
    };
    (size > 0).then_some(size)
}
