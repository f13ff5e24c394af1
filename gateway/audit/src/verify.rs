//! Checks a log's hash chain, and its seals.

use std::collections::HashSet;
use std::fmt;
use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::Serialize;

use crate::chain::{ChainEnd, ChainFields, FORMAT_VERSION, LineHash, Marker, could_be_torn};
use crate::lines::{LineEnding, content, read_line, too_long};
use crate::seal::Seals;
use crate::seal_check::SealCheck;
use crate::{SealFault, SealState, WholeLog};

/// The most `intent` lines that are remembered while they wait for their `call` line.
const MAX_OPEN_CALLS: usize = 1 << 20;

/// What [`verify`] found. `Display` gives it in sentences.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Every entry follows from the one before, no seal is broken, and no gateway counted a line as missing.
    pub ok: bool,
    /// Lines read, up to the first bad one.
    pub lines: u64,
    /// More than 1 if the log begins with a later part, as after pruning.
    pub first_seq: u64,
    pub first_bad: Option<BadLine>,
    /// The log ends with a closing line, and lacks no line.
    pub closed_cleanly: bool,
    /// Sessions without a closing line: running, killed or cut off.
    pub open_sessions: u64,
    /// The log ends in the middle of a line.
    pub torn_tail: bool,
    /// Lines torn earlier, which a later writer kept and chained over.
    pub recovered_lines: u64,
    /// The last entry's hash.
    pub last_hash: Option<String>,
    pub seal: SealState,
    pub seal_fault: Option<SealFault>,
    /// The last entry that a seal vouches for.
    pub sealed_through: Option<u64>,
    /// Lines that a gateway could not write.
    pub missing_lines: u64,
    /// `intent` lines with no `call` line.
    pub calls_without_outcome: u64,
}

#[derive(Debug, Serialize)]
pub struct BadLine {
    /// Counted from 1.
    pub line: u64,
    pub reason: String,
}

/// Checks the chain alone, up to its first bad line. An error means that it could not be read at all.
pub fn verify(reader: impl Read) -> io::Result<Report> {
    check(reader, None)
}

/// Checks the files as one log, each with its earlier parts, and checks that against the seals in `home`.
pub fn verify_files(logs: &[impl AsRef<Path>], home: &Path) -> io::Result<Report> {
    let seals = SealCheck::new(home, logs.last().map(AsRef::as_ref))
        .map_err(|cause| io::Error::other(format!("{}: {cause}", Seals::folder_in(home).display())))?;
    check(WholeLog::open(logs)?, Some(seals))
}

fn check(reader: impl Read, seals: Option<SealCheck>) -> io::Result<Report> {
    let mut reader = BufReader::with_capacity(64 << 10, reader);
    let mut walk = ChainCheck {
        report: Report::default(),
        tip: ChainEnd::EMPTY,
        torn: None,
        seals,
        open_calls: HashSet::new(),
    };
    let mut line = Vec::new();
    let outcome = loop {
        let ending = read_line(&mut reader, &mut line)?;
        if line.is_empty() {
            break walk.finish();
        }
        walk.report.lines += 1;
        if let Err(bad) = walk.step(content(&line), &ending) {
            break Err(bad);
        }
        // A gateway may be writing this line, and its rest must not be read as another.
        if ending == LineEnding::EndOfFile {
            break walk.finish();
        }
    };
    let ChainCheck { mut report, tip, seals, open_calls, .. } = walk;
    report.last_hash = outcome.is_ok().then(|| tip.hash.as_str().to_owned());
    let sealed =
        seals.filter(|_| outcome.is_ok()).map(|it| it.finish(report.first_seq, tip.seq)).unwrap_or_default();
    (report.seal, report.seal_fault, report.sealed_through) =
        (sealed.state, sealed.fault, sealed.sealed_through);
    if outcome.is_err() {
        report.seal = SealState::Broken;
    }
    report.missing_lines = report.missing_lines.max(sealed.missing_lines);
    report.calls_without_outcome = open_calls.len() as u64;
    report.ok = report.seal != SealState::Broken && report.missing_lines == 0;
    report.closed_cleanly &= report.ok && open_calls.is_empty() && !sealed.is_open;
    report.first_bad = outcome.err();
    Ok(report)
}

struct ChainCheck {
    report: Report,
    tip: ChainEnd,
    torn: Option<TornLines>,
    seals: Option<SealCheck>,
    open_calls: HashSet<LineHash>,
}

/// The incomplete lines since the last whole entry.
struct TornLines {
    first_line: u64,
    lines: u64,
    last_hash: LineHash,
    lacks_newline: bool,
}

impl TornLines {
    fn unexplained(&self) -> BadLine {
        BadLine {
            line: self.first_line,
            reason: "it is not a whole entry, and no recovery line follows".into(),
        }
    }
}

impl ChainCheck {
    fn step(&mut self, line: &[u8], ending: &LineEnding) -> Result<(), BadLine> {
        if *ending == LineEnding::TooLong {
            return Err(self.bad(too_long().to_string()));
        }
        if line.is_empty() {
            return Ok(());
        }
        self.report.closed_cleanly = false;
        match ChainFields::parse(line) {
            Some(link) => self.follow(&link, LineHash::of(line)),
            None if could_be_torn(line) => {
                let (first_line, lines) = self
                    .torn
                    .as_ref()
                    .map_or((self.report.lines, 1), |torn| (torn.first_line, torn.lines + 1));
                let lacks_newline = *ending == LineEnding::EndOfFile;
                self.torn =
                    Some(TornLines { first_line, lines, last_hash: LineHash::of(line), lacks_newline });
                Ok(())
            }
            None => Err(self.bad("it is not an audit entry with seq, prevHash, timestamp and kind")),
        }
    }

    fn follow(&mut self, link: &ChainFields<'_>, hash: LineHash) -> Result<(), BadLine> {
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
            Some(Marker::Start { version: 1..=FORMAT_VERSION }) => {
                self.report.open_sessions += 1;
                self.meet_session(link);
            }
            Some(Marker::Continued { version: 1..=FORMAT_VERSION }) if seq > 1 => self.meet_session(link),
            Some(Marker::Start { version } | Marker::Continued { version })
                if !(1..=FORMAT_VERSION).contains(&version) =>
            {
                return Err(self.bad(format!("format version {version} is unknown; try a newer ic-gateway")));
            }
            Some(Marker::End { start_seq, missing_lines }) => {
                if let Some(seals) = &mut self.seals {
                    seals.session_end(seq, start_seq);
                }
                self.report.missing_lines = self.report.missing_lines.saturating_add(missing_lines);
                self.report.open_sessions = self.report.open_sessions.saturating_sub(1);
                self.report.closed_cleanly = true;
            }
            Some(Marker::Recovered { .. }) => {}
            _ if seq == 1 => return Err(self.bad("the log does not begin with the start of a session")),
            _ => {}
        }
        self.tip = ChainEnd { seq, hash };
        if let Some(seals) = &mut self.seals {
            seals.entry(&self.tip);
        }
        match (link.kind, link.request_id().map(|id| LineHash::of(id.as_bytes()))) {
            ("intent", Some(id)) if self.open_calls.len() < MAX_OPEN_CALLS => self.open_calls.insert(id),
            ("call", Some(id)) => self.open_calls.remove(&id),
            _ => false,
        };
        Ok(())
    }

    fn meet_session(&mut self, link: &ChainFields<'_>) {
        if let Some(seals) = &mut self.seals {
            seals.session(link.seq, &link.session_id(), link.seal_key());
        }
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
        if let Some(fault) = &self.seal_fault {
            return write!(f, "The seal is broken: {fault}.");
        }
        if self.missing_lines > 0 {
            write!(f, "The log is incomplete. Lines that could not be written: {}. ", self.missing_lines)?;
        }
        write!(f, "The chain is intact: {} lines", self.lines)?;
        f.write_str(match (self.closed_cleanly, self.open_sessions) {
            (true, _) => ", closed cleanly.",
            (false, 0) => ".",
            (false, _) => ", with no closing line.",
        })?;
        let through = self.sealed_through.unwrap_or(0);
        match self.seal {
            SealState::Intact => write!(f, " It is sealed through entry {through}."),
            SealState::Partial => write!(
                f,
                " This home's sessions are sealed through entry {through}; nothing here vouches for the others."
            ),
            SealState::Foreign => f.write_str(
                " Its seal was not checked: another home made it, so only there would a cut or a rewrite show.",
            ),
            SealState::Unsealed | SealState::Broken => f.write_str(" It is unsealed, so a cut or a rewrite would not show."),
        }?;
        if self.calls_without_outcome > 0 {
            write!(f, " Calls whose outcome is not recorded: {}.", self.calls_without_outcome)?;
        }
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
