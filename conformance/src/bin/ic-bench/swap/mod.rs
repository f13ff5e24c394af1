//! The cost of swapping a key inside TLS. One client reaches one server directly, through mitmproxy, and
//! from the sandbox of a server that has `secrets`.

pub(crate) mod client;
mod origin;

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::origin::REAL_KEY;
use crate::stage::{Route, Stage};

const DEFAULT_MEGABYTES: u64 = 1000;
const DEADLINE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The size of the download [default: 1000]
    #[arg(long)]
    megabytes: Option<u64>,
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn compare(stage: &Stage, args: &Args) -> Result<()> {
    let mitmdump = std::env::var("MITMDUMP").context("set MITMDUMP to mitmproxy's `mitmdump`")?;
    let (port, certificate) = origin::start()?;
    let (roots, report) = (stage.path("roots.pem"), stage.path("workspace/report"));
    fs::write(&roots, certificate)?;
    let client_args = |megabytes: u64| {
        ["swap-client".into(), port.to_string(), megabytes.to_string(), report.display().to_string()]
    };
    let client = || {
        let mut client = Command::new(stage.program("ic-bench"));
        client.args(client_args(0)).env_clear().stdin(Stdio::piped());
        client
    };
    let measure = |command: &mut Command| -> Result<(Running, [f64; 3])> {
        let mut running = Running(command.spawn()?);
        wait(&mut running, || report.exists())?;
        let figures = serde_json::from_slice::<Result<_, String>>(&fs::read(&report)?)?;
        fs::remove_file(&report)?;
        Ok((running, figures.map_err(anyhow::Error::msg)?))
    };

    let (_, direct) = measure(client().env("KEY", REAL_KEY).env("SSL_CERT_FILE", &roots))?;

    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut peer = Command::new(mitmdump);
    peer.env_clear().args([
        "--quiet",
        "--listen-host=127.0.0.1",
        &format!("--listen-port={}", address.port()),
    ]);
    peer.arg(format!(r#"--modify-headers=/~q & ~d localhost & ~hq "x-key: fake"/x-key/{REAL_KEY}"#));
    peer.args([
        "--set",
        "stream_large_bodies=1k",
        "--set",
        &format!("confdir={}", stage.path("peer").display()),
    ]);
    peer.args(["--set", &format!("ssl_verify_upstream_trusted_ca={}", roots.display())]);
    let mut peer = Running(peer.spawn()?);
    wait(&mut peer, || TcpStream::connect(address).is_ok())?;
    let mut through_peer = client();
    through_peer.env("KEY", "fake").env("SSL_CERT_FILE", stage.path("peer/mitmproxy-ca-cert.pem"));
    let (_, mitmproxy) = measure(through_peer.env("HTTPS_PROXY", format!("http://{address}")))?;
    drop(peer);

    let megabytes = args.megabytes.unwrap_or(DEFAULT_MEGABYTES);
    let server = json!({
        "command": stage.program("ic-bench"),
        "args": client_args(megabytes),
        "env": {"KEY": REAL_KEY},
        "secrets": {"KEY": [format!("localhost:{port}")]},
        "startup_timeout_sec": DEADLINE.as_secs(),
    });
    fs::write(stage.path("servers.json"), json!({"mcpServers": {"client": server}}).to_string())?;
    let mut gateway = stage.command(Route::Gateway);
    let (running, gateway) = measure(gateway.env("SSL_CERT_FILE", &roots).stdin(Stdio::piped()))?;
    let peak = crate::measure::memory_mib(running.0.id(), "VmHWM")?;

    println!("\n| Key swap | Requests/s | Times mitmproxy | Added per chunk, ms |\n|---|---|---|---|");
    for (route, [rate, delay, _]) in [("Direct", direct), ("mitmproxy", mitmproxy), ("Gateway", gateway)] {
        println!("| {route} | {rate:.0} | {:.1} | {:.3} |", rate / mitmproxy[0], (delay - direct[1]) * 1e3);
    }
    let (seconds, mebibytes) = (gateway[2], peak);
    println!(
        "\nThe gateway passed {megabytes} MB in {seconds:.1} s, and its peak RSS was {mebibytes:.1} MiB."
    );
    Ok(())
}

fn wait(running: &mut Running, done: impl Fn() -> bool) -> Result<()> {
    let began = Instant::now();
    while !done() {
        ensure!(running.0.try_wait()?.is_none() && began.elapsed() < DEADLINE, "a program ended or stalled");
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
