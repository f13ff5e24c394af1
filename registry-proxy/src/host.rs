//! What the gate needs from the gateway: a log, and a person to ask.

use std::error::Error;
use std::pin::Pin;

use ic_mitm::Target;
use ic_mitm::model::Recording;
use jiff::Timestamp;
use serde::Serialize;

use crate::{Ecosystem, Registry};

/// The answer to a request for approval. `Err` holds the reason for a refusal, which the client is shown.
pub type Approval<'a> = Pin<Box<dyn Future<Output = Result<(), Box<dyn Error + Send + Sync>>> + Send + 'a>>;

/// The gateway's services for one sandbox: its audit log, its approvals and its host rules.
pub trait Host: Send + Sync + 'static {
    /// Nothing is sent to a registry, and no filtered listing is served, until the returned future has succeeded.
    fn record<'a>(&'a self, event: &'a Event) -> Recording<'a>;

    /// Asks whether a held download may go ahead. `held` is the refusal that is recorded otherwise.
    ///
    /// This is never asked about a denied or malicious version. The future is dropped if the client hangs up.
    /// The gate remembers a yes for that file for as long as it lives.
    fn approve<'a>(&'a self, held: &'a Event) -> Approval<'a>;

    /// Whether the sandbox's `deniedDomains` covers a host that a registry links or redirects to.
    fn denies(&self, _target: &Target) -> bool {
        false
    }

    /// The registries that the project's own files name. They are untrusted. This may block.
    fn named_by_project(&self) -> Vec<Registry> {
        Vec::new()
    }
}

/// A decision about a package. Its text is safe to print, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    #[serde(rename = "registry")]
    pub ecosystem: Ecosystem,
    /// The registry's origin. Its path is left out, since some hold a token.
    pub origin: String,
    #[serde(rename = "source")]
    pub step: Step,
    #[serde(rename = "packageName", skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(rename = "packageVersion", skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub decision: Decision,
    pub rule: Rule,
    /// For a held version: which, why, until when, and how to allow it.
    pub reason: String,
    /// When the quarantine ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// Metadata or an index is asked of the registry.
    Lookup,
    /// A version is left out of a listing. Each is reported once to a host.
    Filter,
    Download,
    /// `npm audit` and its like.
    Audit,
    /// A request that is none of these.
    Request,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Deny,
}

/// What decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// No rule stands against it.
    Passed,
    /// It matches `allowedPackages`.
    Exempt,
    /// A person let it through.
    Approved,
    /// It matches `deniedPackages`.
    Denied,
    /// An OSV advisory calls it malicious.
    Malicious,
    /// Only listed packages are allowed, and it is not listed.
    NotListed,
    Quarantine,
    /// The registry gives no readable date for it.
    Undated,
    /// The registry lists no such download, or the file's name says no version.
    UnknownFile,
    /// Its bytes are not those that the registry lists.
    Digest,
    /// It is not a known read request.
    UnknownRequest,
    /// The registry failed, or its metadata is broken or too large.
    Upstream,
    /// The log or the advisories cannot be used.
    Fault,
}
