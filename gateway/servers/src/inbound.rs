//! The one gate for all that a server says to the agent.
//!
//! It makes two changes: known secrets are masked, and a contained agent is shown the workspace under its own name for it.

use ic_mcp::Object;
use ic_policy::ResolvedValue;

use crate::rename::{RenameScope, rename_workspace};
use crate::server::Server;

/// What kind of text a server has sent.
pub enum Message<'a> {
    /// An error or a refusal.
    Failure,
    /// The result of `resources/read`.
    Resource,
    /// An item of one of its lists, or its instructions. The lock file and the routes need their paths unchanged.
    Listed,
    /// A notice that a resource has changed. Subscribers are found by its unchanged URI.
    Update,
    /// Anything else, with the values of its call.
    Other(&'a [ResolvedValue]),
}

/// Returns whether a secret was masked.
pub fn inbound(server: &Server, message: &Message<'_>, object: &mut Object) -> bool {
    let (location, redactor, mut is_masked) =
        (&server.session().location, server.session().audit.redactor(), false);
    if let Message::Listed = message {
        if let Some(masked) = redactor.mask_listed(&ic_mcp::raw(&*object), &server.config.secret_values()) {
            (*object, is_masked) = (Object::parse(&masked).unwrap_or_default().into_owned(), true);
        }
    } else {
        object.replace_values(|value| redactor.mask_known(value).inspect(|_| is_masked = true));
    }
    match message {
        // A remote server is sent no real path, so one that it mentions is content.
        _ if !server.is_local() => {}
        Message::Listed | Message::Update => {}
        Message::Failure => rename_workspace(location, object, |_| RenameScope::All),
        Message::Resource => rename_workspace(location, object, |_| RenameScope::Uris),
        Message::Other(values) => {
            rename_workspace(location, object, |real| RenameScope::of_call(values, real))
        }
    }
    is_masked
}

/// [`inbound`] for a plain text.
pub fn inbound_text(server: &Server, message: &Message<'_>, text: &str) -> String {
    let mut wrapped = Object::new().with("description", text);
    inbound(server, message, &mut wrapped);
    wrapped.string("description").unwrap_or_default()
}
