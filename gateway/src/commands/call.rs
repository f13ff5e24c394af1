//! `ic-gateway call`: one mediated call from a shell.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use ic_audit::printable;
use ic_mcp::{Object, raw};

use crate::exit::{self, usage};
use crate::gateway::Gateway;
use crate::local_client::{blocks, call_tool};
use crate::options::Options;
use crate::site::Site;
use crate::tenant::Peer;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The tool, as `ic-gateway tools` names it
    name: String,

    /// Its arguments, as a JSON object
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,

    #[command(flatten)]
    options: Options,

    /// Print the whole result as JSON, and not just its text
    #[arg(long)]
    json: bool,
}

/// Exits 1 if the call was refused or the tool reports an error.
pub(super) async fn run(args: Args) -> Result<ExitCode> {
    let arguments = serde_json::from_str::<Object>(&args.arguments).map(|arguments| raw(&arguments));
    let arguments =
        arguments.map_err(|error| usage(format!("the arguments are not a JSON object: {error}")))?;
    let gateway = Gateway::start(Site::open(args.options)?)?;
    let tenant = gateway.tenant("cli", Peer::Command);
    let reply = tokio::select! {
        reply = call_tool(&tenant, &args.name, &arguments) => reply,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    };
    gateway.shut_down().await;
    let result = reply?.map_err(|error| anyhow!("{}", printable(&error.to_string())))?;

    let mut out = std::io::stdout().lock();
    if args.json {
        writeln!(out, "{}", raw(&result))?;
    } else if out.is_terminal() {
        for line in blocks(&result).iter().flat_map(|block| block.lines()) {
            writeln!(out, "{}", printable(&line.replace('\t', "    ")))?;
        }
    } else {
        for block in blocks(&result) {
            writeln!(out, "{}", block.strip_suffix('\n').unwrap_or(&block))?;
        }
    }
    Ok(exit::check(result.read("isError") != Some(true)))
}
