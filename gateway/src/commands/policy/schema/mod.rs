//! `ic-gateway policy schema`: the JSON Schema of a file that people edit.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

#[derive(clap::Args)]
pub(crate) struct Args {
    file: File,

    /// Accepted for uniformity: the output is always JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// The server list that --config names
    Servers,
    /// config.json in the gateway's home
    Config,
    /// A policy in YAML or JSON
    Policy,
    /// A scenario file for `policy test`
    Scenarios,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    writeln!(std::io::stdout(), "{:#}", schema(args.file).as_value())?;
    Ok(ExitCode::SUCCESS)
}

fn schema(file: File) -> Schema {
    // Formats such as `uint32` are Rust's, and its empty defaults are not values that a file may hold.
    let plain = RecursiveTransform(|schema: &mut Schema| {
        schema.remove("format");
        schema.remove("default");
    });
    // Editors know this draft best.
    let generator = SchemaSettings::draft07().with_transform(plain).into_generator();
    match file {
        File::Servers => generator.into_root_schema_for::<ic_config::ServerListFile>(),
        File::Config => generator.into_root_schema_for::<ic_config::SettingsFile>(),
        File::Policy => ic_policy::Policy::json_schema(generator),
        File::Scenarios => ic_policy::scenario::json_schema(generator),
    }
}

#[cfg(test)]
mod tests;
