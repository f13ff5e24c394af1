//! A server's `image`: the container that it runs in.

use super::reader::{EntryError, EntryReader};
use super::variables::Place;
use super::written::WrittenEntry;
use crate::{SandboxConfig, Transport};

impl EntryReader<'_> {
    pub(super) fn image(
        &mut self,
        written: &WrittenEntry,
        transport: &Transport,
        sandbox: Option<&SandboxConfig>,
    ) -> Result<Option<String>, EntryError> {
        let Some(written) = &written.image else { return Ok(None) };
        let unset_before = self.variables.usage.unresolved.clone();
        let image = self.variables.expand(written.trim(), Place::CommandLine);
        if let Some(name) = self.variables.usage.unresolved.difference(&unset_before).next() {
            return Err(self.unusable(
                "image",
                &format!("its image needs `{name}`, which is not set"),
                "set it",
            ));
        }
        let refuse = |cause: &str, fix: &str| Err(self.problem("image", cause, fix).into());
        match transport {
            Transport::Remote { .. } => refuse("it has both an image and a URL", "keep one"),
            Transport::Stdio { command, .. } if Transport::container_client(command).is_some() => refuse(
                "with `image`, the gateway starts the container, and `command` runs inside it",
                "remove `command`, and keep in `args` only what followed the image's name",
            ),
            _ if sandbox.is_none() => refuse(
                "a server with `image` is always confined",
                r#"remove `"sandbox": false`, or start it with `docker run` as its command"#,
            ),
            _ if image.is_empty() || image.contains(char::is_whitespace) => refuse(
                "`image` is not an image's name",
                "write NAME, NAME:TAG or NAME@DIGEST, and the rest in `args`",
            ),
            _ => Ok(Some(image)),
        }
    }
}
