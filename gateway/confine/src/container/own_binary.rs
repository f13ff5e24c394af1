//! Makes this executable run in any image, even one with another C library or none.

use std::path::Path;

use anyhow::Result;
use ic_docker::Mount;
use ic_sandbox::SharedLibraries;

const EXECUTABLE: &str = "/opt/ic-gateway/ic-gateway";
const LOADER: &str = "/opt/ic-gateway/loader";
const LIBRARIES: &str = "/opt/ic-gateway/lib";

pub(crate) struct OwnBinary {
    pub(crate) mounts: Vec<Mount>,
    /// Runs it inside. Its arguments follow.
    pub(crate) command: Vec<String>,
}

impl OwnBinary {
    /// A dynamically linked one brings its own loader and libraries.
    pub(crate) async fn find(executable: &Path) -> Result<Self> {
        let mut mounts = vec![Mount::read_only(executable, EXECUTABLE)];
        let executable = executable.to_owned();
        let shared =
            tokio::task::spawn_blocking(move || SharedLibraries::of_this_program(&executable)).await??;
        let Some(SharedLibraries { loader, libraries }) = shared else {
            return Ok(Self { mounts, command: vec![EXECUTABLE.into()] });
        };
        mounts.extend(
            libraries.into_iter().map(|(name, path)| Mount::read_only(path, Path::new(LIBRARIES).join(name))),
        );
        mounts.push(Mount::read_only(loader, LOADER));
        Ok(Self { mounts, command: [LOADER, "--library-path", LIBRARIES, EXECUTABLE].map(Into::into).into() })
    }
}
