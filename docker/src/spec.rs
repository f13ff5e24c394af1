//! What a container is made of. Whatever the spec says, it has no network and no privileges.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bollard::models::{ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, MountType};

use crate::Error;

/// Holds [`Spec::owner`]. `docker ps --filter label=ic-gateway.owner` lists every container of ours.
pub(crate) const OWNER_LABEL: &str = "ic-gateway.owner";
const ROLE_LABEL: &str = "ic-gateway.role";
const SHARED_MEMORY_BYTES: i64 = 1 << 30;

/// These are always masked or read-only, since an old engine's own lists lack some of them.
const KERNEL_MASKED: [&str; 12] = [
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
];
const KERNEL_READ_ONLY: [&str; 5] =
    ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"];

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub name: String,
    /// A label by which [`Engine::sweep`](crate::Engine::sweep) tells whether the container is abandoned.
    pub owner: String,
    /// A label that tells a person who lists containers what this one is for.
    pub role: String,
    pub image: String,
    /// The first process. It replaces the image's entry point and command.
    pub command: Vec<String>,
    /// `NAME=VALUE`, on top of the image's. Anybody who may use the engine can read these.
    pub variables: Vec<String>,
    pub user: (u32, u32),
    pub mounts: Vec<Mount>,
    /// Paths inside that appear empty. A missing one is skipped, and no link leads out of the container.
    pub masked: Vec<PathBuf>,
    /// Paths inside that cannot be changed. Missing paths and links are treated as for `masked`.
    pub read_only: Vec<PathBuf>,
    pub limits: Limits,
}

/// A file or folder of the host's. The engine follows links in `source`, and creates a missing `target`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub memory_bytes: Option<i64>,
    pub cpus: Option<f64>,
    pub processes: Option<i64>,
}

impl Mount {
    pub fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), target: target.into(), writable: false }
    }

    pub fn writable(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { writable: true, ..Self::read_only(source, target) }
    }

    fn to_api(&self) -> Result<bollard::models::Mount, Error> {
        Ok(bollard::models::Mount {
            typ: Some(MountType::BIND),
            source: Some(text(&self.source)?),
            target: Some(text(&self.target)?),
            read_only: Some(!self.writable),
            ..Default::default()
        })
    }
}

impl Spec {
    /// A container that is never started. It lists no masked or read-only paths, so the engine fills in its own.
    pub(crate) fn to_probe(&self, remaps_users: bool) -> Result<ContainerCreateBody, Error> {
        let mut body = self.to_api(remaps_users, HostConfig::default())?;
        if let Some(host) = &mut body.host_config {
            (host.masked_paths, host.readonly_paths, host.mounts) = (None, None, None);
        }
        Ok(body)
    }

    /// An engine that `remaps_users` would give the container ids that own none of the user's files.
    ///
    /// Our lists of masked and read-only paths replace the engine's, so they begin with those in its `defaults`.
    pub(crate) fn to_api(
        &self,
        remaps_users: bool,
        defaults: HostConfig,
    ) -> Result<ContainerCreateBody, Error> {
        let words = |words: &[&str]| Some(words.iter().map(|word| word.to_string()).collect());
        let paths = |engines: Option<Vec<String>>, least: &[&str], ours: &[PathBuf]| {
            let mut all = engines.unwrap_or_default();
            for path in least.iter().map(Path::new) {
                if !all.iter().any(|known| path == Path::new(known)) {
                    all.push(text(path)?);
                }
            }
            all.into_iter()
                .map(Ok)
                .chain(ours.iter().map(|path| text(path)))
                .collect::<Result<_, Error>>()
                .map(Some)
        };
        let host = HostConfig {
            network_mode: Some("none".into()),
            cap_drop: words(&["ALL"]),
            // With an SELinux label it could use neither the workspace nor the gateway's sockets.
            security_opt: words(&["no-new-privileges", "label=disable"]),
            userns_mode: remaps_users.then(|| "host".into()),
            ipc_mode: Some("private".into()),
            // The first process answers DNS, HTTP and HTTPS on loopback.
            sysctls: Some(HashMap::from([("net.ipv4.ip_unprivileged_port_start".into(), "0".into())])),
            init: Some(false),
            mounts: Some(self.mounts.iter().map(Mount::to_api).collect::<Result<_, _>>()?),
            masked_paths: paths(defaults.masked_paths, &KERNEL_MASKED, &self.masked)?,
            readonly_paths: paths(defaults.readonly_paths, &KERNEL_READ_ONLY, &self.read_only)?,
            memory: self.limits.memory_bytes,
            memory_swap: self.limits.memory_bytes,
            nano_cpus: self.limits.cpus.map(|cpus| (cpus * 1e9) as i64),
            pids_limit: self.limits.processes,
            shm_size: Some(SHARED_MEMORY_BYTES),
            log_config: Some(HostConfigLogConfig {
                typ: Some("json-file".into()),
                config: Some(HashMap::from([("max-size".into(), "1m".into())])),
            }),
            ..Default::default()
        };
        Ok(ContainerCreateBody {
            image: Some(self.image.clone()),
            entrypoint: Some(self.command.clone()),
            env: Some(self.variables.clone()),
            user: Some(format!("{}:{}", self.user.0, self.user.1)),
            // The engine then runs no network hook, the slowest part of a start, and writes no resolver files.
            network_disabled: Some(true),
            // With no network, no other name would resolve.
            hostname: Some("localhost".into()),
            working_dir: Some("/".into()),
            healthcheck: Some(HealthConfig { test: words(&["NONE"]), ..Default::default() }),
            labels: Some(HashMap::from([
                (OWNER_LABEL.into(), self.owner.clone()),
                (ROLE_LABEL.into(), self.role.clone()),
            ])),
            host_config: Some(host),
            ..Default::default()
        })
    }
}

fn text(path: &Path) -> Result<String, Error> {
    path.to_str().map(str::to_owned).ok_or_else(|| Error::NotUnicode(path.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_the_engine_closes_stays_closed_beside_our_own() {
        let spec = Spec { masked: vec!["/workspace/.env".into()], ..Spec::default() };
        let probe = spec.to_probe(false).unwrap().host_config.unwrap();
        assert_eq!((probe.masked_paths, probe.readonly_paths), (None, None));

        let throttle = "/sys/devices/system/cpu/cpu0/thermal_throttle";
        let defaults = HostConfig {
            masked_paths: Some(vec![throttle.into(), "/proc/kcore".into()]),
            readonly_paths: Some(vec!["/proc/future".into()]),
            ..HostConfig::default()
        };
        let host = spec.to_api(false, defaults).unwrap().host_config.unwrap();
        let masked = host.masked_paths.unwrap();
        for path in [throttle, "/proc/kcore", "/proc/interrupts", "/workspace/.env"] {
            assert_eq!(masked.iter().filter(|own| *own == path).count(), 1, "{path}");
        }
        assert_eq!(host.readonly_paths.unwrap()[..2], ["/proc/future", "/proc/bus"]);
    }
}
