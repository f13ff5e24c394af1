//! The state of a workspace at one moment, and its stored form.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::ignore::IgnoreRules;
use crate::objects::{ObjectId, ObjectReader};

const HEADER: &[u8] = b"ic-gateway snapshot 1\0";
const KINDS: [(u8, Kind); 9] = [
    (b'f', Kind::File),
    (b'd', Kind::Folder { is_ignored: false }),
    (b'D', Kind::Folder { is_ignored: true }),
    (b'l', Kind::Link),
    (b'i', Kind::LeftOut(Reason::Ignored)),
    (b's', Kind::LeftOut(Reason::Special)),
    (b'u', Kind::LeftOut(Reason::Unreadable)),
    (b'b', Kind::LeftOut(Reason::TooLarge)),
    (b't', Kind::LeftOut(Reason::OutOfTime)),
];

#[derive(Clone, Default)]
pub struct Snapshot {
    /// By relative path, so a folder comes before what is in it. The workspace's own is empty.
    pub(crate) entries: BTreeMap<OsString, Entry>,
    pub(crate) rules: IgnoreRules,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub kind: Kind,
    pub mode: u32,
    pub(crate) owner: (u32, u32),
    pub size: u64,
    /// Changes whenever the content may have. Zero if it would not.
    pub(crate) stamp: u64,
    /// A file's content, or a link's target.
    pub(crate) content: Option<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    File,
    /// What a run adds to an ignored folder is left out.
    Folder {
        is_ignored: bool,
    },
    Link,
    LeftOut(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// Build output, or a file of the gateway's own.
    Ignored,
    /// A socket, a pipe or a device.
    Special,
    Unreadable,
    TooLarge,
    OutOfTime,
}

impl Reason {
    /// Completes "it is left out, because", if the user would expect it to be saved.
    pub fn complaint(self) -> Option<&'static str> {
        match self {
            Self::Ignored | Self::Special => None,
            Self::Unreadable => Some("it cannot be read"),
            Self::TooLarge => Some("it does not fit; raise `undo.maxMegabytes` in config.json"),
            Self::OutOfTime => Some("time ran out; the next snapshot goes on from here"),
        }
    }
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder { .. })
    }

    pub fn left_out(&self) -> Option<Reason> {
        if let Kind::LeftOut(reason) = self.kind { Some(reason) } else { None }
    }

    /// Empty for a folder, and for what was left out.
    pub fn read(&self, reader: &mut ObjectReader) -> io::Result<Vec<u8>> {
        self.content.map_or(Ok(Vec::new()), |id| reader.read(id))
    }

    /// Whether one could stand for the other. Times and owners do not count.
    pub(crate) fn same(one: Option<&Self>, other: Option<&Self>) -> bool {
        let essence = |it: &Self| (std::mem::discriminant(&it.kind), it.mode, it.content);
        one.map(essence) == other.map(essence)
    }
}

impl Snapshot {
    pub fn get(&self, path: impl AsRef<OsStr>) -> Option<&Entry> {
        self.entries.get(path.as_ref())
    }

    /// What is in a folder, at any depth.
    pub(crate) fn below(&self, folder: &Path) -> impl Iterator<Item = &OsString> {
        let start = folder.join("").into_os_string();
        let rest = self.entries.range((Bound::Excluded(start.clone()), Bound::Unbounded));
        rest.map(|(path, _)| path).take_while(move |path| path.as_bytes().starts_with(start.as_bytes()))
    }

    /// What the user would expect to be saved and is not, with the reason.
    pub fn gaps(&self) -> impl Iterator<Item = (&Path, &'static str)> {
        self.entries.iter().filter_map(|(path, entry)| Some((path.as_ref(), entry.left_out()?.complaint()?)))
    }

    /// Whether git ignores the file at this relative path.
    pub fn is_ignored(&self, workspace: &Path, path: &Path) -> bool {
        let is_closed =
            |folder| self.get(folder).is_some_and(|it| it.kind == Kind::Folder { is_ignored: true });
        path.parent().is_some_and(is_closed) || self.rules.ignores(&workspace.join(path), false)
    }

    /// Whether the workspace is part of a repository that it does not hold, as a linked worktree is.
    pub fn has_outer_repository(&self, workspace: &Path) -> bool {
        self.get(".git").map_or(self.rules.top_of(workspace).is_some(), |git| !git.is_folder())
    }

    /// Whether both have the same stored form.
    pub(crate) fn is_identical(&self, other: &Self) -> bool {
        self.entries == other.entries && self.rules.files == other.rules.files
    }

    /// Each record ends with a NUL, which no path holds.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = HEADER.to_vec();
        for (folder, file) in &self.rules.files {
            let mark: &[u8] = if file.is_top { b"R " } else { b"r " };
            bytes.extend([mark, folder.as_bytes(), b"\0", file.text.as_bytes(), b"\0"].concat());
        }
        for (path, Entry { kind, mode, owner: (user, group), size, stamp, content }) in &self.entries {
            bytes.extend(KINDS.iter().find(|(_, known)| known == kind).map(|(mark, _)| mark));
            // Writing to memory cannot fail.
            let _ = write!(bytes, " {mode:x} {user:x} {group:x} {size:x} {stamp:x} ");
            bytes.extend_from_slice(content.as_ref().map_or(&[], |id| &id.0));
            bytes.push(b' ');
            bytes.extend_from_slice(path.as_bytes());
            bytes.push(0);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut records = bytes.strip_prefix(HEADER)?.strip_suffix(b"\0")?.split(|byte| *byte == 0);
        let (mut entries, mut rules) = (Vec::new(), IgnoreRules::default());
        while let Some(record) = records.next() {
            match record {
                [mark @ (b'r' | b'R'), b' ', folder @ ..] => {
                    rules.add(OsStr::from_bytes(folder).as_ref(), records.next()?, *mark == b'R');
                }
                [mark, b' ', fields @ ..] => entries.push(decode_entry(*mark, fields)?),
                _ => return None,
            }
        }
        (!entries.is_empty()).then(|| Self { entries: entries.into_iter().collect(), rules })
    }
}

fn decode_entry(mark: u8, fields: &[u8]) -> Option<(OsString, Entry)> {
    let (_, kind) = *KINDS.iter().find(|(known, _)| *known == mark)?;
    let mut fields = fields.splitn(7, |byte| *byte == b' ');
    let mut number = || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
    let (mode, owner) = (number()? as u32, (number()? as u32, number()? as u32));
    let (size, stamp) = (number()?, number()?);
    let content = ObjectId::parse(fields.next()?);
    let entry = Entry { kind, mode, owner, size, stamp, content };
    (content.is_some() == matches!(kind, Kind::File | Kind::Link))
        .then_some((OsStr::from_bytes(fields.next()?).to_owned(), entry))
}
