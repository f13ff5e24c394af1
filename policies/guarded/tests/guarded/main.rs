//! The definitions, held against real git.
#![allow(clippy::unwrap_used)]

mod changes;
mod names;
mod project;
mod routes;
