//! The audit log through its public interface, on real files.

#![allow(clippy::unwrap_used)]

mod limits;
mod reading;
mod redaction;
mod rotation;
mod sealing;
mod support;
mod waiting;
mod writing;
