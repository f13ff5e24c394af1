//! Finds the engine, and learns what it can do.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bollard::models::SystemInfo;
use bollard::{API_DEFAULT_VERSION, Docker};

use crate::error::{cause, plain};
use crate::{Error, Limits};

const SYSTEM_SOCKET: &str = "/var/run/docker.sock";
/// Below `$XDG_RUNTIME_DIR`.
const ROOTLESS_SOCKET: &str = "docker.sock";
const GREETING_WAIT: Duration = Duration::from_secs(20);
/// For the head of each response. A pull, a build and a wait go on for as long as they need.
const REQUEST_WAIT_SECONDS: u64 = 120;

/// The socket that `DOCKER_HOST` names, else the system's, else a rootless engine's if only that exists.
pub fn socket_path<'a>(
    variable: impl Fn(&str) -> Option<&'a str>,
    exists: impl Fn(&Path) -> bool,
) -> Result<PathBuf, Error> {
    if let Some(host) = variable("DOCKER_HOST").map(str::trim).filter(|host| !host.is_empty()) {
        let path = host.strip_prefix("unix://").filter(|path| !path.is_empty());
        return path.map(PathBuf::from).ok_or_else(|| Error::NotLocal(plain(host)));
    }
    let rootless = variable("XDG_RUNTIME_DIR").map(|folder| Path::new(folder).join(ROOTLESS_SOCKET));
    Ok(rootless
        .filter(|path| !exists(SYSTEM_SOCKET.as_ref()) && exists(path))
        .unwrap_or(SYSTEM_SOCKET.into()))
}

/// An engine that has answered.
#[derive(Clone)]
pub struct Engine {
    pub(crate) api: Docker,
    socket: PathBuf,
    info: Box<SystemInfo>,
}

impl Engine {
    pub async fn connect(socket: &Path) -> Result<Self, Error> {
        // The client would report each of these failures as a missing file.
        let probe = tokio::net::UnixStream::connect(socket).await;
        drop(probe.map_err(|error| Error::unreachable(socket.into(), &error))?);
        let greeting = async {
            let path = socket.to_string_lossy();
            let api = Docker::connect_with_unix(&path, REQUEST_WAIT_SECONDS, API_DEFAULT_VERSION)?;
            let api = api.negotiate_version().await?;
            Ok(Self { info: Box::new(api.info().await?), api, socket: socket.into() })
        };
        let silent = |cause| Error::NoEngine { socket: socket.into(), cause };
        let answer = tokio::time::timeout(GREETING_WAIT, greeting).await;
        answer.map_err(|_| silent("timed out".into()))?.map_err(|error| silent(cause(&error)))
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    pub fn version(&self) -> String {
        plain(self.info.server_version.as_deref().unwrap_or("unknown"))
    }

    /// In a rootless engine's containers, root is the user who runs the engine.
    pub fn is_rootless(&self) -> bool {
        self.has_security_option("name=rootless")
    }

    pub(crate) fn has_security_option(&self, name: &str) -> bool {
        self.info.security_options.iter().flatten().any(|option| option.split(',').any(|part| part == name))
    }

    /// As much of `wanted` as this engine has and can enforce.
    pub fn enforceable(&self, wanted: Limits) -> Limits {
        clamp(&self.info, wanted)
    }
}

fn clamp(info: &SystemInfo, wanted: Limits) -> Limits {
    let works = |feature: Option<bool>| feature != Some(false);
    let most = |total: Option<i64>| total.filter(|total| *total > 0).unwrap_or(i64::MAX);
    Limits {
        memory_bytes: (wanted.memory_bytes.filter(|_| works(info.memory_limit)))
            .map(|bytes| bytes.min(most(info.mem_total))),
        cpus: wanted.cpus.filter(|_| works(info.cpu_cfs_quota)).map(|cpus| cpus.min(most(info.ncpu) as f64)),
        processes: wanted.processes.filter(|_| works(info.pids_limit)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_socket_is_the_named_one_or_the_first_usual_one() {
        const ROOTLESS: &str = "/run/user/7/docker.sock";
        for (host, present, expected) in [
            (Some("unix:///srv/e.sock"), &[SYSTEM_SOCKET][..], Some("/srv/e.sock")),
            (Some(""), &[], Some(SYSTEM_SOCKET)),
            (None, &[SYSTEM_SOCKET, ROOTLESS], Some(SYSTEM_SOCKET)),
            (None, &[ROOTLESS], Some(ROOTLESS)),
            (Some("tcp://builder:2375"), &[SYSTEM_SOCKET], None),
            (Some("ssh://builder"), &[SYSTEM_SOCKET], None),
        ] {
            let variable = |name: &str| if name == "DOCKER_HOST" { host } else { Some("/run/user/7") };
            let found = socket_path(variable, |path| present.iter().any(|there| path == Path::new(there)));
            assert_eq!(found.ok(), expected.map(PathBuf::from), "{host:?} with {present:?}");
        }
    }

    #[test]
    fn limits_shrink_to_what_the_engine_has() {
        let wanted = Limits { memory_bytes: Some(8 << 30), cpus: Some(4.0), processes: Some(100) };
        let small = SystemInfo { ncpu: Some(2), mem_total: Some(1 << 30), ..SystemInfo::default() };
        assert_eq!(clamp(&small, wanted), Limits { memory_bytes: Some(1 << 30), cpus: Some(2.0), ..wanted });
        let no_cgroups = SystemInfo {
            memory_limit: Some(false),
            cpu_cfs_quota: Some(false),
            pids_limit: Some(false),
            ..small
        };
        assert_eq!(clamp(&no_cgroups, wanted), Limits::default());
    }
}
