//! What a person is asked about, and what makes two questions the same.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use crate::json::Json;
use crate::preview::Look;
use crate::{Id, Preview, Reach, Scope};

/// The most text that one request may hold, its preview aside.
pub const MAX_REQUEST_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Call,
    Egress,
    Package,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Path,
    /// The path of a repository whose history changes. No grant widens it.
    History,
    Url,
    Identifier,
}

/// One resource that the call touches, as the policy resolved it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Value {
    pub role: String,
    pub value: String,
    pub category: Category,
}

/// The circumstances of a question. An approval or a grant is void in any others.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub workspace: String,
    /// A digest of how the server is launched.
    pub launch: String,
    /// A digest of the policy.
    pub policy: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub kind: Kind,
    pub principal: String,
    #[serde(rename = "serverName")]
    pub server: String,
    #[serde(rename = "toolName")]
    pub tool: String,
    pub method: String,
    /// As they will be sent, so with canonical paths: a grant widens only a value that it finds here.
    pub arguments: Box<RawValue>,
    pub reason: String,
    pub rule: String,
    pub values: Vec<Value>,
    pub binding: Binding,
    /// What else an approval brings about. Part of the identity, so a note must not vary between retries.
    pub notes: Vec<String>,
    pub preview: Option<Preview>,
}

/// A digest of what makes two requests the same call.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Identity(String);

impl Request {
    pub(crate) fn identity(&self) -> serde_json::Result<Identity> {
        let arguments = Json::parse(&self.arguments)?;
        let values: BTreeSet<_> = self.values.iter().collect();
        let call = (self.kind, &self.principal, &self.server, &self.method, &self.tool, arguments);
        // A call whose files change is still the same call, and its new request takes the place of the old.
        let content = self.preview.as_ref().filter(|it| it.look.is_none()).map(|it| &it.digest);
        let canonical = serde_json::to_vec(&(call, values, &self.binding, &self.notes, content))?;
        Ok(Identity(hex::encode(Sha256::digest(canonical))))
    }

    /// The bytes of text held, its preview aside.
    pub(crate) fn size(&self) -> usize {
        let names = [&self.principal, &self.server, &self.tool, &self.method, &self.reason, &self.rule];
        let values = self.values.iter().flat_map(|value| [&value.role, &value.value]);
        let rest: usize = names.into_iter().chain(values).chain(&self.notes).map(String::len).sum();
        self.arguments.get().len() + rest
    }

    /// Of the content that the preview stands for.
    pub(crate) fn digest(&self) -> &str {
        self.preview.as_ref().map_or("", |preview| &preview.digest)
    }

    pub(crate) fn look(&self) -> Option<&Look> {
        self.preview.as_ref()?.look.as_ref()
    }
}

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
