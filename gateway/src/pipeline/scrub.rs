//! The two changes made to what a server says: known secrets are masked, and a contained agent is shown
//! the workspace under its own name for it.

use ic_mcp::Object;

use super::rename::{self, Message};
use super::stop::{self, Outcome, Stop};
use crate::servers::Server;

/// Returns whether a secret was masked. `message` describes a result that is no error.
pub(super) fn outcome(server: &Server, message: &Message<'_>, outcome: &mut Outcome) -> bool {
    match outcome {
        Ok(result) if stop::is_error(result) => scrub(server, &Message::Failure, result),
        Ok(result) => scrub(server, message, result),
        Err(Stop::Protocol(error)) => scrub(server, &Message::Failure, error.as_object_mut()),
        Err(Stop::Failed(text)) => {
            *text = server.gateway().sanitise(text);
            false
        }
        Err(Stop::Refused { .. } | Stop::Unknown { .. }) => false,
    }
}

/// A refusal quotes resolved paths, which a contained agent knows under another name.
pub(super) fn refusal(server: &Server, mut stop: Stop) -> Stop {
    if let Stop::Refused { text, .. } = &mut stop {
        let mut wrapped = Object::new().with("text", text);
        scrub(server, &Message::Failure, &mut wrapped);
        *text = wrapped.string("text").unwrap_or_default();
    }
    stop
}

/// The parameters of a server's notification or question.
pub(super) fn object(server: &Server, object: &mut Object) {
    scrub(server, &Message::Other(&[]), object);
}

fn scrub(server: &Server, message: &Message<'_>, object: &mut Object) -> bool {
    let (redactor, mut is_masked) = (server.gateway().audit.redactor(), false);
    object.replace_values(|value| redactor.mask_known(value).inspect(|_| is_masked = true));
    rename::workspace(server, message, object);
    is_masked
}
