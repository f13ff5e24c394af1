//! Checks a log's hash chain.

use std::fmt;
use std::io::{self, BufReader, Read};

use serde::Serialize;

use crate::chain::{FORMAT_VERSION, LineHash, Link, Marker, Tip, could_be_torn};
use crate::lines::{Ending, content, read_line, too_long};

/// What [`verify`] found. `Display` gives it in sentences.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Every entry follows from the one before.
    pub ok: bool,
    /// Lines read, up to the first bad one.
    pub lines: u64,
    /// More than 1 if the log begins with a later part, as after pruning.
    pub first_seq: u64,
    pub first_bad: Option<BadLine>,
    /// The log ends with a closing line. If not, lines cut from its end would go unnoticed.
    pub closed_cleanly: bool,
    /// Sessions without a closing line: running, killed or cut off.
    pub open_sessions: u64,
    /// The log ends in the middle of a line.
    pub torn_tail: bool,
    /// Lines torn earlier, which a later writer kept and chained over.
    pub recovered_lines: u64,
    /// The last entry's hash. A copy kept elsewhere shows a later rewrite of the whole chain.
    pub last_hash: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct BadLine {
    /// Counted from 1.
    pub line: u64,
    pub reason: String,
}

/// Reads a log up to its first bad line. An error means that it could not be read at all.
pub fn verify(reader: impl Read) -> io::Result<Report> {
    let mut reader = BufReader::with_capacity(64 << 10, reader);
    let mut walk = Walk { report: Report::default(), tip: Tip::EMPTY, torn: None };
    let mut line = Vec::new();
    let outcome = loop {
        let ending = read_line(&mut reader, &mut line)?;
        if line.is_empty() {
            break walk.finish();
        }
        walk.report.lines += 1;
        if let Err(bad) = walk.step(content(&line), ending) {
            break Err(bad);
        }
    };
    let Walk { mut report, tip, .. } = walk;
    report.ok = outcome.is_ok();
    report.closed_cleanly &= report.ok;
    report.last_hash = report.ok.then(|| tip.hash.as_str().to_owned());
    report.first_bad = outcome.err();
    Ok(report)
}

struct Walk {
    report: Report,
    tip: Tip,
    torn: Option<Torn>,
}

/// Lines since the last whole entry.
struct Torn {
    first_line: u64,
    lines: u64,
    last_hash: LineHash,
    lacks_newline: bool,
}

impl Torn {
    fn unexplained(&self) -> BadLine {
        BadLine {
            line: self.first_line,
            reason: "it is not a whole entry, and no recovery line follows".into(),
        }
    }
}

impl Walk {
    fn step(&mut self, line: &[u8], ending: Ending) -> Result<(), BadLine> {
        if ending == Ending::TooLong {
            return Err(self.bad(too_long().to_string()));
        }
        if line.is_empty() {
            return Ok(());
        }
        self.report.closed_cleanly = false;
        match Link::parse(line) {
            Some(link) => self.follow(&link, LineHash::of(line)),
            None if could_be_torn(line) => {
                let (first_line, lines) = self
                    .torn
                    .as_ref()
                    .map_or((self.report.lines, 1), |torn| (torn.first_line, torn.lines + 1));
                let lacks_newline = ending == Ending::EndOfFile;
                self.torn = Some(Torn { first_line, lines, last_hash: LineHash::of(line), lacks_newline });
                Ok(())
            }
            None => Err(self.bad("it is not an audit entry with seq, prevHash, timestamp and kind")),
        }
    }

    fn follow(&mut self, link: &Link<'_>, hash: LineHash) -> Result<(), BadLine> {
        let marker = link.marker();
        let is_first = self.tip.seq == 0;
        if is_first {
            self.report.first_seq = link.seq;
        }
        let follows = match (self.torn.take(), &marker) {
            (None, Some(Marker::Continued { .. })) if is_first && link.seq > 1 => {
                (self.tip.seq, self.report.open_sessions) = (link.seq - 1, 1);
                true
            }
            (None, _) => link.prev_hash == self.tip.hash.as_str(),
            (Some(torn), Some(Marker::Recovered { torn_lines, last_whole_hash })) => {
                self.report.recovered_lines += torn.lines;
                link.prev_hash == torn.last_hash.as_str()
                    && *torn_lines == torn.lines
                    && *last_whole_hash == self.tip.hash.as_str()
            }
            (Some(torn), _) => return Err(torn.unexplained()),
        };
        let (seq, due) = (link.seq, self.tip.next_seq());
        if seq != due {
            return Err(
                self.bad(format!("seq is {seq} where {due} is due: lines were removed, added or moved"))
            );
        }
        if !follows {
            return Err(self.bad("prevHash does not match: this line or the one before it was changed"));
        }
        match marker {
            Some(Marker::Start { version: FORMAT_VERSION }) => self.report.open_sessions += 1,
            Some(Marker::Continued { version: FORMAT_VERSION }) if seq > 1 => {}
            Some(Marker::Start { version } | Marker::Continued { version }) if version != FORMAT_VERSION => {
                return Err(self.bad(format!("format version {version} is unknown; try a newer ic-gateway")));
            }
            Some(Marker::End) => {
                self.report.open_sessions = self.report.open_sessions.saturating_sub(1);
                self.report.closed_cleanly = true;
            }
            Some(Marker::Recovered { .. }) => {}
            _ if seq == 1 => return Err(self.bad("the log does not begin with the start of a session")),
            _ => {}
        }
        self.tip = Tip { seq, hash };
        Ok(())
    }

    fn finish(&mut self) -> Result<(), BadLine> {
        match &self.torn {
            Some(torn) if torn.lacks_newline => self.report.torn_tail = true,
            Some(torn) => return Err(torn.unexplained()),
            None => {}
        }
        match self.tip.seq {
            0 => Err(BadLine { line: 1, reason: "the log has no entries".into() }),
            _ => Ok(()),
        }
    }

    fn bad(&self, reason: impl Into<String>) -> BadLine {
        BadLine { line: self.report.lines, reason: reason.into() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(BadLine { line, reason }) = &self.first_bad {
            return write!(f, "The chain breaks at line {line}: {reason}.");
        }
        write!(f, "The chain is intact: {} lines", self.lines)?;
        f.write_str(if self.closed_cleanly { ", closed cleanly." } else { ", with no closing line." })?;
        if self.first_seq > 1 {
            write!(f, " It begins at entry {}; the parts before that are not here.", self.first_seq)?;
        }
        if self.open_sessions > 0 {
            write!(f, " Sessions still running, killed or cut off: {}.", self.open_sessions)?;
        }
        if self.torn_tail {
            f.write_str(" The last line is incomplete, as after a crash or a full disk.")?;
        }
        if self.recovered_lines > 0 {
            write!(f, " Incomplete lines that a later write kept: {}.", self.recovered_lines)?;
        }
        Ok(())
    }
}
