//! What confinement costs, beside bare `bwrap` and `srt`, which must both be on PATH.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, json};

use crate::measure::percentile;
use crate::peer::Peer;
use crate::stage::{Route, Stage};

const STARTS: usize = 21;
const SERVERS: usize = 8;
const SETTLING: Duration = Duration::from_secs(1);

pub(crate) fn run(stage: &Stage) -> Result<()> {
    let filesystem = json!({"denyRead": [], "allowWrite": ["."], "denyWrite": []});
    let settings = json!({"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": filesystem});
    fs::write(stage.path("srt.json"), settings.to_string())?;
    let gateway = stage.program("ic-gateway").display().to_string();
    let ours = |tier| vec![&*gateway, "sandbox", "--sandbox-tier", tier, "-s", "../srt.json", "--"];
    let bwrap = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --";
    let wrappers = [
        ("bwrap", bwrap.split(' ').collect()),
        ("srt", vec!["srt", "-s", "../srt.json"]),
        ("ic-gateway, namespaces", ours("namespaces")),
        ("ic-gateway, landlock", ours("landlock")),
    ];

    let mut samples = wrappers.each_ref().map(|_| Vec::new());
    for _ in 0..STARTS {
        for ((name, words), samples) in wrappers.iter().zip(&mut samples) {
            let start = Instant::now();
            let output =
                wrap(stage, words, "true").output().with_context(|| format!("cannot start {name}"))?;
            samples.push(start.elapsed());
            ensure!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        }
    }
    let times = samples.map(|mut samples| percentile(&mut samples, 50).as_secs_f64() * 1e3);
    println!(
        "\n| Confining one command | Start to exit, ms | Times bwrap's | Times faster than srt | Extra PSS, MiB |"
    );
    println!("|---|---|---|---|---|");
    for ((name, words), time) in wrappers.iter().zip(times) {
        let (of_bwrap, faster, memory) = (time / times[0], times[1] / time, wrapper_memory(stage, words)?);
        println!("| {name} | {time:.1} | {of_bwrap:.2} | {faster:.1} | {memory:.1} |");
    }

    println!("\n| Tier | Extra PSS for each further sandboxed server, MiB |\n|---|---|");
    for tier in ["namespaces", "landlock"] {
        let growth = gateway_memory(stage, tier, 1 + SERVERS)? - gateway_memory(stage, tier, 1)?;
        println!("| {tier} | {:.2} |", growth / SERVERS as f64);
    }
    Ok(())
}

fn wrap(stage: &Stage, words: &[&str], program: &str) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).arg(program).current_dir(stage.path("workspace")).env_clear();
    command.env("HOME", stage.path("user")).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

fn wrapper_memory(stage: &Stage, words: &[&str]) -> Result<f64> {
    let mut child = wrap(stage, words, "cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    writeln!(child.stdin.as_mut().context("no pipe")?)?;
    let echoed = BufReader::new(child.stdout.as_mut().context("no pipe")?).read_line(&mut String::new())?;
    ensure!(echoed > 0, "{} did not run its command", words[0]);
    std::thread::sleep(SETTLING);
    let (memory, _) = tree_memory(child.id(), "cat")?;
    child.wait()?;
    Ok(memory)
}

/// The memory of a gateway with this many servers and of their keepers, without the servers themselves.
fn gateway_memory(stage: &Stage, tier: &str, servers: usize) -> Result<f64> {
    let entry = json!({"command": stage.program("ic-fixture")});
    let list: Map<_, _> = (0..servers).map(|number| (format!("s{number}"), entry.clone())).collect();
    fs::write(stage.path("servers.json"), json!({"mcpServers": list}).to_string())?;
    let mut command = stage.command(Route::Gateway);
    command.args(["--sandbox-tier", tier]);
    let mut peer = Peer::start(command, stage.path("gateway.stderr"))?;
    peer.send("{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\"}\n")?;
    peer.receive()?;
    std::thread::sleep(SETTLING);
    let (memory, running) = tree_memory(peer.pid(), "ic-fixture")?;
    ensure!(running == servers, "only {running} of {servers} servers started");
    Ok(memory)
}

/// The PSS in MiB of a process and its descendants, without those named `payload`, and the number of those.
fn tree_memory(pid: u32, payload: &str) -> Result<(f64, usize)> {
    if fs::read_to_string(format!("/proc/{pid}/comm"))?.trim() == payload {
        return Ok((0.0, 1));
    }
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
    let kib =
        rollup.lines().find_map(|line| line.strip_prefix("Pss:")?.strip_suffix("kB")).context("no Pss")?;
    let (mut memory, mut payloads) = (kib.trim().parse::<f64>()? / 1024.0, 0);
    for task in fs::read_dir(format!("/proc/{pid}/task"))? {
        for child in fs::read_to_string(task?.path().join("children"))?.split_whitespace() {
            let (more, found) = tree_memory(child.parse()?, payload)?;
            (memory, payloads) = (memory + more, payloads + found);
        }
    }
    Ok((memory, payloads))
}
