//! What a check found, as text, JSON, JUnit XML or SARIF.

pub(crate) mod findings;
mod junit;
pub(crate) mod print;
mod sarif;
