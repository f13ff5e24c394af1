//! The roles of one argument, which may depend on the call's other arguments.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::many::Many;
use crate::rules::argument::{ArgumentTest, Operators};
use crate::verdict::Match;
use crate::{Arguments, Role, Verdict};

/// Argument name to roles, in the order that decides which rule a tie reports.
pub(crate) type ToolAnnotation = IndexMap<String, RoleSpec>;
/// Server name, then tool name.
pub(crate) type Annotations = HashMap<String, HashMap<String, ToolAnnotation>>;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct RoleSpec {
    pub default: Vec<Role>,
    #[serde(default)]
    pub when: Vec<Alternative>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Alternative {
    pub condition: Condition,
    pub roles: Vec<Role>,
}

impl RoleSpec {
    pub(crate) fn resolve(&self, arguments: &Arguments) -> Result<&[Role], Verdict> {
        for alternative in &self.when {
            if alternative.condition.holds(arguments)? {
                return Ok(&alternative.roles);
            }
        }
        Ok(&self.default)
    }

    pub(crate) fn possible(&self) -> impl Iterator<Item = Role> {
        self.default.iter().chain(self.when.iter().flat_map(|alternative| &alternative.roles)).copied()
    }
}

impl<'de> Deserialize<'de> for RoleSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            block @ Value::Object(_) => RoleSpec::deserialize(block),
            roles => Many::deserialize(roles).map(|Many(default)| Self { default, when: Vec::new() }),
        }
        .map_err(D::Error::custom)
    }
}

/// `{arg: NAME, OPERATOR: OPERAND}`.
#[derive(Debug, Clone)]
pub(crate) struct Condition(pub ArgumentTest);

impl Condition {
    pub(crate) fn holds(&self, arguments: &Arguments) -> Result<bool, Verdict> {
        Ok(self.0.matches(arguments)? == Match::Fully)
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = serde_json::Map::deserialize(deserializer)?;
        let Some(Value::String(name)) = fields.remove("arg") else {
            return Err(D::Error::missing_field("arg"));
        };
        let operators = Operators::deserialize(Value::Object(fields)).map_err(D::Error::custom)?;
        ArgumentTest::of_scalar(name, operators).map(Self).map_err(D::Error::custom)
    }
}
