//! Why a listener cannot start.

use std::io;
use std::path::PathBuf;

use crate::Address;

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen on {0}: {1}")]
    Bind(Address, io::Error),
    #[error("{0} can be reached from other machines, so it needs a token: drop --no-auth or use 127.0.0.1")]
    NeedsToken(Address),
    #[error("clients `{0}` and `{1}` have the same token; give each its own")]
    SharedToken(String, String),
    #[error("cannot read {0} as PEM: {1}")]
    Pem(PathBuf, rustls::pki_types::pem::Error),
    #[error("cannot serve TLS with this certificate and key: {0}")]
    Tls(#[from] rustls::Error),
}
