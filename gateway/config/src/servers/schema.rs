//! A server list as types, for its JSON Schema: [`Written`], and the keys that are read around it.

#![expect(dead_code, reason = "the types only describe the file")]

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde_json::json;

use super::written::{Written, WrittenOAuth};
use crate::sandbox::{Domains, only_these_keys};

/// The servers behind the gateway: under `mcpServers` or `servers`, or as IronCurtain's bare map.
#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(title = "ic-gateway server list")]
pub enum ServerListFile {
    Common {
        #[serde(rename = "mcpServers")]
        servers: Servers,
    },
    VsCode {
        servers: Servers,
    },
    Bare(#[schemars(transform = without_lists)] Servers),
}

/// By name. A key that starts with `_` or `$` is a comment.
#[derive(JsonSchema)]
#[schemars(transform = with_comments)]
pub struct Servers(BTreeMap<String, Server>);

/// One server. Other clients' keys are ignored.
#[derive(JsonSchema)]
struct Server {
    #[serde(flatten)]
    written: Written,
    /// Leave the server out.
    disabled: Option<bool>,
    enabled: Option<bool>,
    oauth: Option<Switched<WrittenOAuth>>,
    /// What a local server may touch beyond the defaults. `false` runs it unconfined.
    sandbox: Option<Switched<Sandbox>>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Switched<T> {
    Flag(bool),
    Keys(T),
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = only_these_keys)]
struct Sandbox {
    #[serde(flatten)]
    paths: Paths,
    /// The same four keys, as IronCurtain and VS Code nest them.
    filesystem: Option<NestedPaths>,
    /// `false` refuses every connection. A host on neither list is an escalation.
    network: Option<Switched<Domains>>,
    /// Let it reach your SSH agent.
    ssh_agent: Option<bool>,
}

#[derive(JsonSchema)]
#[schemars(transform = only_these_keys)]
struct NestedPaths {
    #[serde(flatten)]
    paths: Paths,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Paths {
    allow_write: Option<Vec<String>>,
    allow_read: Option<Vec<String>>,
    deny_read: Option<Vec<String>>,
    deny_write: Option<Vec<String>>,
}

fn with_comments(schema: &mut Schema) {
    schema.insert("patternProperties".into(), json!({"^[_$]": true}));
}

/// Otherwise a faulty `mcpServers` would pass as one server of that name.
fn without_lists(schema: &mut Schema) {
    schema.insert("properties".into(), json!({"mcpServers": false, "servers": false}));
}
