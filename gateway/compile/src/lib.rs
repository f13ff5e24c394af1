//! Turns a constitution into a policy, with a model.
//!
//! A model proposes roles, rules, list members and scenarios. Each answer is read strictly, and only the policy
//! engine says whether the result passed. Every command ends in a [`Proposal`], which changes nothing on disk
//! until the caller has seen what it permits and commits it.

mod annotate;
mod artefacts;
mod commands;
mod compiler;
mod constitution;
mod difference;
mod error;
mod folder;
mod invariants;
mod lists;
mod prompts;
mod rules;
mod scenarios;
mod section;
mod text;
mod tool;
mod verify;

pub use commands::Proposal;
pub use compiler::Compiler;
pub use constitution::Constitution;
pub use difference::difference;
pub use error::Error;
pub use folder::Folder;
pub use tool::{FailedLookUp, Listing, LookUps, Tool};
pub use verify::Bench;
