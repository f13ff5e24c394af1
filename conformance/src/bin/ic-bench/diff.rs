//! How long `policy diff` takes, from launch to exit.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::measure::percentile;
use crate::stage::Stage;

const RUNS: usize = 5;

pub(crate) fn run(stage: &Stage) -> Result<()> {
    let mut pairs: Vec<(&str, [OsString; 2])> =
        vec![("default, strict", ["default".into(), "strict".into()])];
    match std::env::var_os("IRONCURTAIN_DATA") {
        Some(data) => {
            let folders = ["generated-readonly", "generated"].map(|name| Path::new(&data).join(name).into());
            pairs.push(("IronCurtain's two policies", folders));
        }
        None => eprintln!("IronCurtain's policies are left out: IRONCURTAIN_DATA is not set"),
    }
    println!("\n| `policy diff` | Median, ms | Widened | Narrowed | Unknown |\n|---|---|---|---|---|");
    for (name, policies) in pairs {
        let mut command = Command::new(stage.program("ic-gateway"));
        command.env_clear().env("HOME", stage.path("user"));
        command.args(["policy", "diff", "--json", "--workspace"]).arg(stage.path("workspace")).args(policies);
        let (mut samples, mut diff) = (Vec::new(), Value::Null);
        for _ in 0..RUNS {
            let start = Instant::now();
            let output = command.output()?;
            samples.push(start.elapsed());
            ensure!(
                matches!(output.status.code(), Some(0 | 1)),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            diff = serde_json::from_slice(&output.stdout)?;
        }
        let count = |key: &str| diff[key].as_array().map(Vec::len).context("the output lacks a list");
        let median = percentile(&mut samples, 50).as_secs_f64() * 1e3;
        println!(
            "| {name} | {median:.0} | {} | {} | {} |",
            count("widened")?,
            count("narrowed")?,
            count("unknown")?
        );
    }
    Ok(())
}
