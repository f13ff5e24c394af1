//! Puts the package gate on one sandbox's way out.

pub(crate) mod gate;
mod processes;
mod reporter;
