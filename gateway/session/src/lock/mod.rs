//! `ic-gateway.lock`: what each server may tell a model about itself.

pub(crate) mod difference;
pub(crate) mod file;
pub(crate) mod pins;
