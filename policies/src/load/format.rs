//! Policy files as they are written.

use std::fmt;
use std::marker::PhantomData;

use indexmap::IndexMap;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, IgnoredAny, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::roles::Effect;
use crate::roles::annotation::{Annotations, ToolAnnotation};
use crate::rules::argument::Operators;
use crate::rules::pattern::Pattern;
use crate::rules::value::PathClass;
use crate::verdict::Method;
use crate::{Decision, Role};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct PolicyFile {
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    #[serde(default, deserialize_with = "present")]
    pub extends: Option<String>,
    pub workspace_read_only: Option<bool>,
    pub domain_gate: Option<bool>,
    pub guards: Option<Vec<RuleText>>,
    pub rules: Option<Vec<RuleText>>,
    pub annotations: Option<Annotations>,
    pub invariants: Option<Vec<InvariantText>>,
    #[serde(rename = "description")]
    _description: Option<IgnoredAny>,
    #[serde(rename = "$schema")]
    _schema: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleText {
    pub name: Option<String>,
    pub description: Option<String>,
    #[serde(rename = "principle")]
    _principle: Option<IgnoredAny>,
    #[serde(rename = "if")]
    pub conditions: Conditions,
    pub then: Decision,
    pub reason: Option<String>,
}

impl RuleText {
    pub(super) fn new(name: String, conditions: Conditions, then: Decision, reason: String) -> Self {
        Self { name: Some(name), description: None, _principle: None, conditions, then, reason: Some(reason) }
    }
}

/// Invariants that are kept apart from any policy.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct InvariantsFile {
    #[serde(rename = "version")]
    _version: Option<IgnoredAny>,
    pub invariants: Vec<InvariantText>,
    #[serde(rename = "description")]
    _description: Option<IgnoredAny>,
    #[serde(rename = "$schema")]
    _schema: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct InvariantText {
    pub name: Option<String>,
    pub description: Option<String>,
    #[serde(rename = "if")]
    pub conditions: Conditions,
    #[serde(default, deserialize_with = "not_empty")]
    pub unless: Vec<Conditions>,
    pub never: Option<Decision>,
    pub always: Option<Decision>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Conditions {
    #[serde(deserialize_with = "not_empty")]
    pub server: Vec<Pattern>,
    #[serde(deserialize_with = "not_empty")]
    pub tool: Vec<Pattern>,
    #[serde(deserialize_with = "not_empty")]
    pub method: Vec<Method>,
    #[serde(deserialize_with = "not_empty")]
    pub uri: Vec<Pattern>,
    #[serde(deserialize_with = "not_empty")]
    pub roles: Vec<Role>,
    #[serde(deserialize_with = "not_empty")]
    pub effect: Vec<Effect>,
    #[serde(deserialize_with = "present")]
    pub known: Option<bool>,
    #[serde(deserialize_with = "present")]
    pub paths: Option<Paths>,
    #[serde(deserialize_with = "present")]
    pub domains: Option<Domains>,
    pub lists: Vec<List>,
    pub args: IndexMap<String, Operators>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Paths {
    #[serde(deserialize_with = "not_empty")]
    pub roles: Vec<Role>,
    #[serde(deserialize_with = "present")]
    pub within: Option<String>,
    #[serde(deserialize_with = "present")]
    pub glob: Option<String>,
    #[serde(deserialize_with = "present")]
    pub class: Option<PathClass>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Domains {
    #[serde(default, deserialize_with = "not_empty")]
    pub roles: Vec<Role>,
    #[serde(deserialize_with = "not_empty")]
    pub allowed: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct List {
    #[serde(deserialize_with = "not_empty")]
    pub roles: Vec<Role>,
    #[serde(deserialize_with = "not_empty")]
    pub allowed: Vec<String>,
    pub match_type: MatchType,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum MatchType {
    Domains,
    Emails,
    Identifiers,
}

/// `dynamic-lists.json`.
#[derive(Debug, Default, Deserialize)]
pub(super) struct ListsFile {
    pub lists: IndexMap<String, DynamicList>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DynamicList {
    pub values: Vec<String>,
    #[serde(default)]
    pub manual_additions: Vec<String>,
    #[serde(default)]
    pub manual_removals: Vec<String>,
}

/// `tool-annotations.json`.
#[derive(Debug, Deserialize)]
pub(super) struct AnnotationsFile {
    pub servers: IndexMap<String, AnnotatedServer>,
}

#[derive(Debug, Deserialize)]
pub(super) struct AnnotatedServer {
    pub tools: Vec<AnnotatedTool>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AnnotatedTool {
    pub tool_name: String,
    pub args: ToolAnnotation,
}

/// A list, or one entry that stands for a list of one.
#[derive(Debug)]
pub(crate) struct Many<T>(pub Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Many<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ManyVisitor(PhantomData)).map(Self)
    }
}

struct ManyVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ManyVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        T::deserialize(text.into_deserializer()).map(|one| vec![one])
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Vec<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(members)).map(|one| vec![one])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(elements))
    }
}

/// A condition with no value after its key must not read as absent, which would widen the rule.
pub(crate) fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

fn not_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    let Many(list) = Many::deserialize(from)?;
    if list.is_empty() { Err(D::Error::custom("an empty list can never match")) } else { Ok(list) }
}
