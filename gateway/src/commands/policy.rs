//! `ic-gateway policy`: decisions without servers.

use std::collections::HashMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use ic_mcp::Object;
use ic_mcp::wire::{Line, LineReader};
use ic_policy::{Arguments, Request, ServerFacts, ServerPolicy, SystemResolver, Verdict};
use serde_json::json;

use crate::loading::{Loaded, facts};
use crate::options::Options;
use crate::site::Site;

/// Past this many server names, the bound policies are made afresh.
const MAX_CACHED_SERVERS: usize = 256;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Decide calls: JSON Lines {server, tool, arguments, method?} in, {decision, rule, reason} out
    Eval {
        #[command(flatten)]
        options: Options,
        /// Accepted for uniformity: the output is always JSON
        #[arg(long)]
        json: bool,
    },
}

/// A line that cannot be read is denied, so that output and input stay in step, and the exit code is 2.
pub(super) async fn run(Command::Eval { options, .. }: Command) -> Result<ExitCode> {
    let loaded = Loaded::read(&Site::describe(options)?)?;
    let mut lines = LineReader::new(tokio::io::stdin(), loaded.settings.limits.max_message_bytes);
    let (mut bound, mut out, mut code) = (HashMap::new(), std::io::stdout(), ExitCode::SUCCESS);
    for number in 1_u64.. {
        let verdict = match lines.next().await {
            Some(Line::Text(text)) => decide(&loaded, &mut bound, text),
            Some(Line::Oversized(rejected)) => Err(rejected.error.into()),
            None => break,
        };
        let line = match verdict {
            Ok(verdict) => {
                json!({"decision": verdict.decision.as_str(), "rule": verdict.rule, "reason": verdict.reason})
            }
            Err(error) => {
                tracing::error!("line {number}: {error}");
                code = ExitCode::from(2);
                json!({"decision": "deny", "rule": "invalid-input", "reason": error.to_string()})
            }
        };
        writeln!(out, "{line}")?;
    }
    Ok(code)
}

fn decide(loaded: &Loaded, bound: &mut HashMap<String, ServerPolicy>, line: &[u8]) -> Result<Verdict> {
    let call: Object = serde_json::from_str(std::str::from_utf8(line)?.trim_start_matches('\u{feff}'))?;
    call.check_as_request()?;
    let server = call.string("server").ok_or_else(|| anyhow!("`server` must be a string"))?;
    let method = call.string("method").unwrap_or_else(|| "tools/call".into());
    let arguments = Arguments::parse(call.get("arguments").filter(|arguments| arguments.get() != "null"))?;
    let uri = || call.string("uri").or_else(|| arguments.value()["uri"].as_str().map(str::to_owned));
    let name = match (&*method, call.string("tool")) {
        ("tools/call", None) => bail!("`tool` must be a string"),
        ("resources/read" | "resources/subscribe", tool) => uri().or(tool).unwrap_or_default(),
        (_, tool) => tool.unwrap_or_else(|| method.clone()),
    };
    if bound.len() > MAX_CACHED_SERVERS {
        bound.clear();
    }
    let rules = bound.entry(server).or_insert_with_key(|server| {
        let configured = loaded.servers.iter().find(|config| config.name == *server).map(facts);
        let unconfigured = || ServerFacts { name: server.clone(), local: true, ..ServerFacts::default() };
        loaded.policy.bind(&configured.unwrap_or_else(unconfigured), None)
    });
    let request = Request { method: &method, name: &name, arguments: &arguments, working_dir: None };
    Ok(rules.judge(&request, &SystemResolver).verdict)
}
