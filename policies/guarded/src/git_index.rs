//! Reads and writes git's index, in versions 2 to 4 of `gitformat-index`.

use std::borrow::Cow;

/// The largest index that is read, and the most that its names may add up to.
pub const MAX_INDEX_BYTES: usize = 256 << 20;

/// Ten words, from the time of the last change to the size.
const STATUS_BYTES: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
const NAME_LENGTH: u16 = 0x0fff;
const SKIP_WORK_TREE: u16 = 0x4000;

#[derive(Debug, PartialEq, Eq)]
pub struct GitIndex<'a> {
    /// Sorted by name.
    pub entries: Vec<IndexEntry<'a>>,
    /// As long as an object's id. With `index.skipHash` it is all zeros.
    pub checksum: &'a [u8],
    compresses_names: bool,
    /// Each with its header. Those that hold offsets into the file are left out.
    extensions: Vec<&'a [u8]>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IndexEntry<'a> {
    pub name: Cow<'a, [u8]>,
    /// What `stat` said of the file, and then the object's id.
    pub recorded: &'a [u8],
    /// Without the name's length, and without the flag that announces `more_flags`.
    flags: u16,
    more_flags: u16,
}

impl IndexEntry<'_> {
    /// Whether git takes the file to be as recorded, without looking at it.
    pub fn is_skipped(&self) -> bool {
        self.more_flags & SKIP_WORK_TREE != 0
    }

    pub fn set_skipped(&mut self, is_skipped: bool) {
        self.more_flags = self.more_flags & !SKIP_WORK_TREE | if is_skipped { SKIP_WORK_TREE } else { 0 };
    }

    pub fn object(&self) -> &[u8] {
        &self.recorded[STATUS_BYTES..]
    }

    /// Whether it is one side of a conflict.
    pub fn is_unmerged(&self) -> bool {
        self.flags & 0x3000 != 0
    }

    /// Whether it was made from the file with this inode, last written in this second. Git keeps 32 bits of each.
    pub fn is_of_file(&self, inode: u32, written: u32) -> bool {
        self.recorded[8..12] == written.to_be_bytes() && self.recorded[20..24] == inode.to_be_bytes()
    }
}

impl<'a> GitIndex<'a> {
    /// `None` for a damaged index, and for a split one, whose entries are in another file.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        // Nothing in the file says whether its ids are SHA-1 or SHA-256.
        [20, 32].into_iter().find_map(|id_bytes| Self::with_ids_of(bytes, id_bytes))
    }

    fn with_ids_of(bytes: &'a [u8], id_bytes: usize) -> Option<Self> {
        let (body, checksum) = bytes.split_at_checked(bytes.len().checked_sub(id_bytes)?)?;
        let mut input = Input(body.strip_prefix(b"DIRC")?);
        let (version, count) = (input.word().filter(|it| (2..=4).contains(it))?, input.word()?);
        let (compresses_names, mut room) = (version == 4, MAX_INDEX_BYTES);
        let mut entries: Vec<IndexEntry> = Vec::new();
        for _ in 0..count {
            let previous = entries.last().map_or(&[][..], |entry| &entry.name);
            let entry = input.entry(id_bytes, compresses_names.then_some(previous))?;
            room = room.checked_sub(entry.name.len())?;
            entries.push(entry);
        }
        let mut extensions = Vec::new();
        while !input.0.is_empty() {
            let length = Input(input.0.get(4..)?).word()?;
            let extension = input.take((length as usize).checked_add(8)?)?;
            match &extension[..4] {
                b"link" => return None,
                b"EOIE" | b"IEOT" => {}
                _ => extensions.push(extension),
            }
        }
        Some(Self { entries, checksum, compresses_names, extensions })
    }

    /// The entries of this name: one, or the sides of a conflict.
    pub fn named(&self, name: &[u8]) -> &[IndexEntry<'a>] {
        let from = &self.entries[self.entries.partition_point(|entry| *entry.name < *name)..];
        &from[..from.iter().take_while(|entry| *entry.name == *name).count()]
    }

    /// Drops what git has cached about the entries. Call it after adding, removing or replacing one.
    pub fn forget_caches(&mut self) {
        self.extensions.retain(|extension| !matches!(&extension[..4], b"TREE" | b"UNTR" | b"FSMN"));
    }

    /// The file, up to its checksum.
    pub fn body(&self) -> Vec<u8> {
        let has_more_flags = self.entries.iter().any(|entry| entry.more_flags != 0);
        let version: u32 = if self.compresses_names { 4 } else { 2 + u32::from(has_more_flags) };
        let mut body = [*b"DIRC", version.to_be_bytes(), (self.entries.len() as u32).to_be_bytes()].concat();
        let mut previous = &[][..];
        for IndexEntry { name, recorded, flags, more_flags } in &self.entries {
            let start = body.len();
            let announced = if *more_flags == 0 { 0 } else { HAS_MORE_FLAGS };
            body.extend_from_slice(recorded);
            body.extend_from_slice(&(flags | announced | name_length(name)).to_be_bytes());
            if *more_flags != 0 {
                body.extend_from_slice(&more_flags.to_be_bytes());
            }
            if self.compresses_names {
                let shared = previous.iter().zip(&**name).take_while(|(one, other)| one == other).count();
                push_number(&mut body, previous.len() - shared);
                body.extend_from_slice(&name[shared..]);
                body.push(0);
                previous = name;
            } else {
                body.extend_from_slice(name);
                body.resize(start + (body.len() - start + 1).next_multiple_of(8), 0);
            }
        }
        self.extensions.iter().for_each(|extension| body.extend_from_slice(extension));
        body
    }
}

fn name_length(name: &[u8]) -> u16 {
    name.len().min(NAME_LENGTH.into()) as u16
}

/// In the encoding that [`Input::number`] reads.
fn push_number(body: &mut Vec<u8>, mut number: usize) {
    let start = body.len();
    body.push(number as u8 & 0x7f);
    while number >> 7 != 0 {
        number = (number >> 7) - 1;
        body.insert(start, number as u8 | 0x80);
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn word(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    fn half_word(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    /// Seven bits in each byte. Every byte but the last has its top bit set, and counts one more.
    fn number(&mut self) -> Option<usize> {
        let mut number = 0_usize;
        loop {
            let byte = *self.0.split_off_first()?;
            number = number.checked_add((byte & 0x7f).into())?;
            if byte & 0x80 == 0 {
                return Some(number);
            }
            number = number.checked_add(1)?.checked_mul(0x80)?;
        }
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.0).ok()?.to_bytes();
        self.take(text.len() + 1).map(|_| text)
    }

    /// `previous` is the name before, if names are compressed.
    fn entry(&mut self, id_bytes: usize, previous: Option<&[u8]>) -> Option<IndexEntry<'a>> {
        let before = self.0.len();
        let (recorded, flags) = (self.take(STATUS_BYTES + id_bytes)?, self.half_word()?);
        let more_flags = if flags & HAS_MORE_FLAGS == 0 { 0 } else { self.half_word()? };
        let name: Cow<[u8]> = match previous {
            Some(previous) => {
                let kept = previous.len().checked_sub(self.number()?)?;
                [&previous[..kept], self.text()?].concat().into()
            }
            None => {
                let (name, length) = (self.text()?, before - self.0.len());
                self.take(length.next_multiple_of(8) - length).map(|_| name)?.into()
            }
        };
        let is_whole = flags & NAME_LENGTH == name_length(&name);
        is_whole.then_some(IndexEntry {
            name,
            recorded,
            flags: flags & !(HAS_MORE_FLAGS | NAME_LENGTH),
            more_flags,
        })
    }
}
