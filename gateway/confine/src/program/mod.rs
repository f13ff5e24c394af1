//! Finds what a command line really runs, and what that needs from the user's hidden home.

pub(crate) mod clients;
pub(crate) mod places;
pub(crate) mod pointers;
pub(crate) mod search;
mod siblings;
pub(crate) mod step;
#[cfg(test)]
mod tests;
pub(crate) mod toolchain;
pub(crate) mod users_tools;
