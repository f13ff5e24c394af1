//! The outer shape of a server list, for its JSON Schema. The loader finds that shape by dialect, and reads
//! each entry with the same [`WrittenEntry`] and [`WrittenSandbox`] types that are described here.

#![expect(dead_code, reason = "the types only describe the file")]

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde_json::json;

use super::written::{WrittenEntry, WrittenOAuth};
use crate::sandbox::WrittenSandbox;
use crate::schema::FlagOr;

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
    written: WrittenEntry,
    /// Leave the server out.
    disabled: Option<bool>,
    enabled: Option<bool>,
    oauth: Option<FlagOr<WrittenOAuth>>,
    /// What a local server may touch beyond the defaults. `false` runs it unconfined.
    sandbox: Option<FlagOr<WrittenSandbox>>,
}

fn with_comments(schema: &mut Schema) {
    schema.insert("patternProperties".into(), json!({"^[_$]": true}));
}

/// Otherwise a faulty `mcpServers` would pass as one server of that name.
fn without_lists(schema: &mut Schema) {
    schema.insert("properties".into(), json!({"mcpServers": false, "servers": false}));
}
