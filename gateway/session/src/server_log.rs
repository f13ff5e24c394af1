//! `session.log`: what servers write to stderr, and their output that is not MCP.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

/// A full log becomes `session.log.1`, replacing the one before.
const MAX_BYTES: usize = 8 << 20;

pub struct ServerLog {
    path: PathBuf,
    /// With the bytes written to it.
    file: Mutex<(File, usize)>,
}

impl ServerLog {
    pub fn create(folder: &Path) -> io::Result<Self> {
        let path = folder.join("session.log");
        Ok(Self { file: Mutex::new((create(&path)?, 0)), path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `text` must already be masked and printable. A failed write loses only this line.
    pub fn write(&self, server: &str, text: &str) {
        let line = format!("{:.3} [{server}] {text}\n", jiff::Timestamp::now());
        let (file, written) = &mut *self.file.lock();
        if *written > MAX_BYTES {
            let _ = std::fs::rename(&self.path, self.path.with_extension("log.1"));
            let Ok(fresh) = create(&self.path) else { return };
            (*file, *written) = (fresh, 0);
        }
        *written += line.len();
        let _ = file.write_all(line.as_bytes());
    }
}

fn create(path: &Path) -> io::Result<File> {
    File::options().append(true).create_new(true).mode(0o600).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_past_8_mib_is_set_aside() {
        for (size, is_set_aside) in [(8 << 20, false), ((8 << 20) + 1, true)] {
            let folder = tempfile::tempdir().unwrap();
            let log = ServerLog::create(folder.path()).unwrap();
            let length = |name| folder.path().join(name).metadata().ok().map(|it| it.len() as usize);
            log.write("s", "");
            let empty_line = length("session.log").unwrap();
            log.write("s", &"x".repeat(size - 2 * empty_line));
            log.write("s", "");
            assert_eq!(length("session.log.1"), is_set_aside.then_some(size));
            assert_eq!(length("session.log"), Some(if is_set_aside { 0 } else { size } + empty_line));
        }
    }
}
