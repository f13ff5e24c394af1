//! The JSON Schema of a policy file.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::format::PolicyFile;
use crate::many::Many;
use crate::request::Method;
use crate::roles::annotation::RoleSpec;
use crate::rules::argument::Operators;
use crate::rules::pattern::Pattern;
use crate::{Decision, Policy, Role};

impl Policy {
    pub fn json_schema(generator: SchemaGenerator) -> Schema {
        generator.into_root_schema_for::<PolicyFile>()
    }
}

/// For a type that does not derive its schema.
macro_rules! described {
    ($name:literal, $type:ty $(where $parameter:ident)?, |$generator:pat_param| $schema:expr) => {
        impl$(<$parameter: JsonSchema>)? JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                Cow::Owned([$(&*$parameter::schema_name(),)? $name].concat())
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    };
}

described!("Glob", Pattern, |_| json_schema!({"type": "string", "maxLength": 1024}));

described!(
    "Decision",
    Decision,
    |_| json_schema!({"enum": [Decision::Allow, Decision::Escalate, Decision::Deny]})
);

described!("Method", Method, |_| json_schema!({"enum": [
    "tools/call", "resources/read", "prompts/get", "sampling/createMessage", "elicitation/create", "completion/complete",
]}));

described!("List", Many<T> where T, |generator| {
    let one = generator.subschema_for::<T>();
    json_schema!({"anyOf": [one, {"type": "array", "items": one}]})
});

described!("ArgumentRoles", RoleSpec, |generator| {
    let roles = generator.subschema_for::<Vec<Role>>();
    let mut condition = Operators::json_schema(generator).to_value();
    condition["properties"]["arg"] = serde_json::json!({"type": "string"});
    condition["required"] = serde_json::json!(["arg"]);
    let alternative = json_schema!({
        "type": "object",
        "properties": {"condition": condition, "roles": roles},
        "required": ["condition", "roles"],
        "additionalProperties": false,
    });
    json_schema!({
        "description": "The roles of one argument, which may depend on the others.",
        "anyOf": [generator.subschema_for::<Many<Role>>(), {
            "type": "object",
            "properties": {"default": roles, "when": {"type": "array", "items": alternative}},
            "required": ["default"],
            "additionalProperties": false,
        }],
    })
});
