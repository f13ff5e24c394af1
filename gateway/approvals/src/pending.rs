//! A request that waits for an answer.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::request::Identity;
use crate::{Id, Reach, Request, Scope};

/// An open request, as it is shown. Nothing in it changes while its id is in use.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub id: Id,
    pub(crate) identity: Identity,
    pub request: Request,
    pub opened_at: Timestamp,
    pub expires_at: Timestamp,
    /// The request for the same call that was shown before its files changed.
    pub replaces: Option<Id>,
    /// The grants on offer, narrowest first.
    pub scopes: Vec<Scope>,
}

impl Pending {
    pub fn scope(&self, reach: Reach) -> Option<&Scope> {
        self.scopes.iter().find(|scope| scope.reach == reach)
    }
}
