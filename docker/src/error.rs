//! What can go wrong with an engine, each with its fix.

use std::io;
use std::path::PathBuf;

use bollard::errors::Error as Api;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "DOCKER_HOST is `{0}`, but containers share files and sockets with the gateway, so the engine must \
         run on this machine; set it to unix://PATH"
    )]
    NotLocal(String),
    #[error("no Docker engine answers on {socket} ({cause}); start one, or name its socket in DOCKER_HOST")]
    NoEngine { socket: PathBuf, cause: String },
    #[error(
        "you have no permission to use the Docker engine on {0}; join the `docker` group and log in again, \
         or name a rootless engine in DOCKER_HOST"
    )]
    NoPermission(PathBuf),
    #[error("`{0}` is not an image's name; write it as NAME, NAME:TAG or NAME@DIGEST")]
    BadImageName(String),
    #[error(
        "the image `{name}` is not on this machine and cannot be pulled ({cause}); check the name, or get \
         it with `docker pull` or `docker build`"
    )]
    MissingImage { name: String, cause: String },
    #[error("the image `{name}` cannot be built: {cause}")]
    Build { name: String, cause: String },
    #[error("{0} cannot be given to a container, because the path is not UTF-8; rename it")]
    NotUnicode(PathBuf),
    #[error("the Docker engine cannot {step}: {cause}")]
    Refused { step: &'static str, cause: String },
}

impl Error {
    pub(crate) fn unreachable(socket: PathBuf, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::NoPermission(socket),
            kind => Self::NoEngine { socket, cause: kind.to_string() },
        }
    }

    pub(crate) fn during(step: &'static str) -> impl Fn(Api) -> Self {
        move |error| Self::Refused { step, cause: cause(&error) }
    }
}

/// The engine's own words. They may quote a registry or a build step.
pub(crate) fn cause(error: &Api) -> String {
    match error {
        Api::DockerResponseServerError { message, .. } | Api::DockerStreamError { error: message } => {
            plain(message)
        }
        other => plain(&other.to_string()),
    }
}

pub(crate) fn is_not_found(error: &Api) -> bool {
    matches!(error, Api::DockerResponseServerError { status_code: 404, .. })
}

/// One short line that cannot steer a terminal.
pub(crate) fn plain(text: &str) -> String {
    const MAX_CHARS: usize = 1000;
    text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_CHARS).collect()
}
