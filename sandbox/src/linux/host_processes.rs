//! Looks at the processes of this machine from outside.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Any process that this one can see. If it has ended or is another user's, its details read as empty.
pub struct HostProcess {
    folder: PathBuf,
}

impl HostProcess {
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let numbered = entries.filter(|it| it.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit));
        numbered.map(|it| Self { folder: it.path() })
    }

    /// The program and its arguments, separated by NUL characters.
    pub fn command_line(&self) -> String {
        self.text("cmdline")
    }

    /// Whether the process was started with this value in its environment.
    pub fn has_variable(&self, name: &str, value: &str) -> bool {
        self.text("environ").split('\0').any(|variable| variable.split_once('=') == Some((name, value)))
    }

    /// Whether it holds a TCP socket with this local port or, given none, any TCP socket.
    pub fn has_connection(&self, port: Option<u16>) -> bool {
        const LOCAL_COLUMN: usize = 1;
        const INODE_COLUMN: usize = 9;
        let open = fs::read_dir(self.folder.join("fd")).into_iter().flatten().flatten();
        let open: HashSet<_> = open.filter_map(|file| file.path().read_link().ok()).collect();
        let tables = self.text("net/tcp") + &self.text("net/tcp6");
        let ending = port.map(|port| format!(":{port:04X}")).unwrap_or_default();
        let rows = tables.lines().map(str::split_whitespace);
        let rows =
            rows.filter(|row| row.clone().nth(LOCAL_COLUMN).is_some_and(|local| local.ends_with(&ending)));
        let mut inodes = rows.filter_map(|mut row| row.nth(INODE_COLUMN));
        inodes.any(|inode| open.contains(Path::new(&format!("socket:[{inode}]"))))
    }

    fn text(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(file)).unwrap_or_default()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_found_by_its_own_port() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let holds = |port| HostProcess { folder: "/proc/self".into() }.has_connection(port);
        assert!(holds(None) && holds(Some(stream.local_addr().unwrap().port())));
        assert!(!holds(Some(1)));
    }
}
