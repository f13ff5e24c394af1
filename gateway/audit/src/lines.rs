//! Reading lines of bounded length, forwards and backwards.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::os::unix::fs::FileExt;

/// The longest line that is written or read, with its line ending.
pub const MAX_LINE_BYTES: usize = 128 << 20;

/// How a read of one line ended.
#[derive(PartialEq, Eq)]
pub(crate) enum LineEnding {
    Newline,
    EndOfFile,
    TooLong,
}

/// Replaces the contents of `line` with the next line, ending included.
pub(crate) fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<LineEnding> {
    line.clear();
    reader.take(MAX_LINE_BYTES as u64).read_until(b'\n', line)?;
    Ok(match line.last() {
        Some(b'\n') => LineEnding::Newline,
        _ if line.len() == MAX_LINE_BYTES => LineEnding::TooLong,
        _ => LineEnding::EndOfFile,
    })
}

/// A line without its ending, or the CR and BOM that an editor or a log collector may add.
pub(crate) fn content(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

/// Where the line that holds the byte before offset `end` starts.
pub(crate) fn start_of_line(file: &File, end: u64) -> io::Result<u64> {
    let mut block = [0; 8192];
    let mut unsearched = end.saturating_sub(1);
    while unsearched > 0 {
        if end - unsearched > MAX_LINE_BYTES as u64 {
            return Err(too_long());
        }
        let from = unsearched.saturating_sub(block.len() as u64);
        let block = &mut block[..(unsearched - from) as usize];
        file.read_exact_at(block, from)?;
        if let Some(at) = memchr::memrchr(b'\n', block) {
            return Ok(from + at as u64 + 1);
        }
        unsearched = from;
    }
    Ok(0)
}

pub(crate) fn too_long() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a line is longer than {} MiB", MAX_LINE_BYTES >> 20))
}
