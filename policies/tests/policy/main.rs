//! Tests of the policy engine through its public interface.
#![allow(clippy::unwrap_used)]

mod built_in;
mod git;
mod ironcurtain;
mod loading;
mod paths;
mod properties;
mod rules;
mod support;
