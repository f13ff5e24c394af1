//! The start of a request to `git-receive-pack`, which says what a push changes, and the reply that refuses it.
//!
//! `gitprotocol-pack` describes both. Whatever a server might read in another way is an error here.

/// The most that may come before the pack.
const MAX_BYTES: usize = 256 << 10;
const MAX_UPDATES: usize = 1000;
const MAX_LINE_BYTES: usize = 4096;
/// What fits a packet of the smaller side band.
const BAND_BYTES: usize = 995;
const FLUSH: &[u8] = b"0000";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RefUpdate {
    /// It starts with `refs/`.
    pub name: String,
    pub old: String,
    pub new: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Push {
    /// Empty in the request with which git tests its login before a large push.
    pub updates: Vec<RefUpdate>,
    /// From `git push -o`.
    pub options: Vec<String>,
    has_side_band: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PushError {
    #[error("the push ends before it has said what it changes")]
    Incomplete,
    #[error("the push is not in git's format")]
    Malformed,
    #[error("the push changes over {MAX_UPDATES} refs, or takes over {} KiB to name them; split it", MAX_BYTES >> 10)]
    TooLarge,
    #[error("a push with a certificate cannot be judged; push with --no-signed")]
    Signed,
}

impl RefUpdate {
    pub fn creates(&self) -> bool {
        self.old.bytes().all(|digit| digit == b'0')
    }

    pub fn deletes(&self) -> bool {
        self.new.bytes().all(|digit| digit == b'0')
    }

    /// A branch's short name, and the whole name of any other ref.
    pub fn branch(&self) -> &str {
        self.name
            .strip_prefix("refs/heads/")
            .filter(|short| !short.starts_with("refs/"))
            .unwrap_or(&self.name)
    }

    fn parse(line: &str) -> Option<Self> {
        let [old, new, name] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let is_plain = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && !part.contains(|it: char| it.is_control() || it == '\\')
        };
        let is_ref = name.starts_with("refs/") && name.split('/').all(is_plain);
        let is_valid = is_ref && is_object_id(old) && is_object_id(new) && old.len() == new.len();
        is_valid.then(|| Self { name: name.into(), old: old.into(), new: new.into() })
    }
}

impl Push {
    /// Reads the start of a body. After [`PushError::Incomplete`], call it again with more.
    pub fn parse(start: &[u8]) -> Result<Self, PushError> {
        match Self::read(&mut &start[..start.len().min(MAX_BYTES)]) {
            Err(PushError::Incomplete) if start.len() >= MAX_BYTES => Err(PushError::TooLarge),
            read => read,
        }
    }

    fn read(input: &mut &[u8]) -> Result<Self, PushError> {
        let (mut push, mut has_options) = (Self::default(), false);
        for line in lines_to_flush(input)? {
            if line.strip_prefix("shallow ").is_some_and(is_object_id) {
                continue;
            }
            let (command, capabilities) =
                line.split_once('\0').filter(|_| push.updates.is_empty()).unwrap_or((line, ""));
            if command == "push-cert" {
                return Err(PushError::Signed);
            }
            has_options |= capabilities.contains("push-options");
            push.has_side_band |= capabilities.contains("side-band");
            push.updates.push(RefUpdate::parse(command).ok_or(PushError::Malformed)?);
        }
        if push.updates.len() > MAX_UPDATES {
            return Err(PushError::TooLarge);
        }
        if has_options {
            push.options = lines_to_flush(input)?.into_iter().map(String::from).collect();
        }
        Ok(push)
    }

    /// The reply from which git prints `! [remote rejected]` with the reason, for each ref.
    pub fn refusal(&self, reason: &str) -> Vec<u8> {
        let reason = format!("{:.1000}", reason.replace(char::is_control, " "));
        let refused = self.updates.iter().map(|update| format!("ng {} {reason}\n", update.name));
        let lines = ["unpack ok\n".into()].into_iter().chain(refused);
        let report: Vec<_> = lines.flat_map(|line| packet(line.as_bytes())).chain(FLUSH.to_vec()).collect();
        if !self.has_side_band {
            return report;
        }
        report
            .chunks(BAND_BYTES)
            .flat_map(|chunk| packet(&[b"\x01", chunk].concat()))
            .chain(FLUSH.to_vec())
            .collect()
    }
}

pub(crate) fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
}

fn lines_to_flush<'a>(input: &mut &'a [u8]) -> Result<Vec<&'a str>, PushError> {
    let mut lines = Vec::new();
    loop {
        let digits = input.split_off(..4).ok_or(PushError::Incomplete)?;
        let length = digits
            .iter()
            .try_fold(0, |sum, digit| Some(sum * 16 + char::from(*digit).to_digit(16)? as usize));
        let line = match length {
            Some(0) => return Ok(lines),
            Some(length @ 5..=MAX_LINE_BYTES) => {
                input.split_off(..length - 4).ok_or(PushError::Incomplete)?
            }
            _ => return Err(PushError::Malformed),
        };
        let line = str::from_utf8(line).map_err(|_| PushError::Malformed)?;
        lines.push(line.strip_suffix('\n').unwrap_or(line));
    }
}

fn packet(content: &[u8]) -> Vec<u8> {
    [format!("{:04x}", content.len() + 4).as_bytes(), content].concat()
}
