//! Writes an adapter's files into the agent's home. The agent may have put anything there, even just now.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use ic_base::text::escape_in_json;
use ic_base::{Document, Format};
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};
use serde_json::{Map, Value};

/// Of a larger file nothing is kept.
const MAX_KEPT_BYTES: u64 = 1 << 20;
const NO_LINK: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC).union(OFlag::O_NONBLOCK);

#[derive(Clone, Copy)]
pub(crate) struct Syntax(Format);

impl Syntax {
    /// `None` for plain text.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        Some(Format::of(path)).filter(|format| is_json || *format != Format::Json).map(Self)
    }

    pub(crate) fn write(self, keys: &Map<String, Value>) -> String {
        if self.0 == Format::Toml {
            return toml_edit::DocumentMut::from(toml_table(keys).into_table()).to_string();
        }
        // JSON is YAML too, once the characters that YAML forbids or takes for a line break are escaped.
        escape_in_json(&format!("{:#}\n", Value::Object(keys.clone())), |character| {
            matches!(
                character,
                '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
        })
    }
}

fn toml_table(keys: &Map<String, Value>) -> toml_edit::InlineTable {
    keys.iter().filter_map(|(key, value)| Some((key, toml_value(value)?))).collect()
}

/// TOML has no null.
fn toml_value(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().filter_map(toml_value).collect(),
        Value::Object(keys) => toml_table(keys).into(),
    })
}

/// Text replaces the file. A map replaces its own top-level keys, and the agent's other keys stay.
pub(crate) fn write(home: &Path, relative: &Path, content: &Value) -> io::Result<()> {
    let name = Path::new(relative.file_name().unwrap_or_default());
    let mut parents = relative.parent().into_iter().flatten();
    let folder = parents.try_fold(File::open(home)?.into(), |parent, part| enter(&parent, part.as_ref()))?;
    let text = match (Syntax::of(name), content) {
        (Some(syntax), Value::Object(ours)) => {
            let mut keys = existing_keys(&folder, name, syntax).unwrap_or_default();
            keys.extend(ours.clone());
            keys.retain(|key, _| ours.get(key) != Some(&Value::Null));
            syntax.write(&keys)
        }
        _ => content.as_str().unwrap_or_default().to_owned(),
    };
    // A rename replaces a link, where an open would follow it or write through a hard one.
    let draft = format!(".draft-{}", uuid::Uuid::new_v4().simple());
    let flags = NO_LINK | OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL;
    let mut file = File::from(openat(&folder, &*draft, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
    file.write_all(text.as_bytes())
        .and_then(|()| Ok(renameat(&folder, &*draft, &folder, name)?))
        .inspect_err(|_| _ = unlinkat(&folder, &*draft, UnlinkatFlags::NoRemoveDir))
}

/// Opens a folder, which takes the place of a link or a file of that name.
fn enter(parent: &OwnedFd, name: &Path) -> nix::Result<OwnedFd> {
    let open = || openat(parent, name, NO_LINK | OFlag::O_DIRECTORY, Mode::empty());
    match open() {
        Err(Errno::ENOENT) => {}
        Err(Errno::ENOTDIR | Errno::ELOOP) => unlinkat(parent, name, UnlinkatFlags::NoRemoveDir)?,
        opened => return opened,
    }
    match mkdirat(parent, name, Mode::S_IRWXU) {
        Ok(()) | Err(Errno::EEXIST) => open(),
        Err(error) => Err(error),
    }
}

fn existing_keys(folder: &OwnedFd, name: &Path, syntax: Syntax) -> Option<Map<String, Value>> {
    let file = File::from(openat(folder, name, NO_LINK, Mode::empty()).ok()?);
    file.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_KEPT_BYTES)?;
    let text = io::read_to_string(file.take(MAX_KEPT_BYTES)).ok()?;
    Document::parse(name, &text, syntax.0).ok()?.value().as_object().cloned()
}
