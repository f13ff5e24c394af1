//! Drafts the narrowest policy that covers recorded calls.

pub(crate) mod draft;
mod literal;
pub(crate) mod yaml;
