//! `ic-gateway diff`, `undo` and `sessions`.

mod choice;
pub(super) mod diff;
pub(super) mod restore;
pub(super) mod sessions;
mod wording;
