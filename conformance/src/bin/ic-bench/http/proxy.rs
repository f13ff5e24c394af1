//! Starts one proxy in front of the fixture server, and stops it.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::stage::{Route, Stage};

pub(super) const TOKEN: &str = "token-for-the-benchmark";
const START_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Proxy {
    pub(super) name: &'static str,
    pub(super) port: u16,
    child: Child,
}

impl Proxy {
    pub(super) fn gateway(stage: &Stage) -> Result<Self> {
        let (mut command, port) = (stage.command(Route::Gateway), free_port()?);
        command.arg(format!("--listen=127.0.0.1:{port}")).env("IC_GATEWAY_TOKEN", TOKEN);
        Self::start(stage, "ic-gateway", command, port)
    }

    pub(super) fn supergateway(stage: &Stage, program: &Path) -> Result<Self> {
        let interfaces = fs::read_to_string("/proc/net/route")?;
        ensure!(
            interfaces.lines().count() <= 1,
            "supergateway would be open to the network; conformance/bench runs it with loopback alone"
        );
        let (mut command, port) = (rival(stage, program), free_port()?);
        let server = shlex::try_join(server_words(stage).iter().map(String::as_str))?;
        command.args(["--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none"]);
        command.args(["--port", &port.to_string(), "--stdio", &server]);
        Self::start(stage, "supergateway", command, port)
    }

    pub(super) fn mcp_proxy(stage: &Stage, program: &Path) -> Result<Self> {
        let (mut command, port) = (rival(stage, program), free_port()?);
        command.args(["--log-level", "ERROR", "--port", &port.to_string(), "--"]).args(server_words(stage));
        Self::start(stage, "mcp-proxy", command, port)
    }

    fn start(stage: &Stage, name: &'static str, mut command: Command, port: u16) -> Result<Self> {
        let stderr = stage.path(&format!("{name}.stderr"));
        // supergateway exits when its input closes.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::create(&stderr)?).process_group(0);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let (mut proxy, start) = (Self { name, port, child }, Instant::now());
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            let is_starting = proxy.child.try_wait()?.is_none() && start.elapsed() < START_WAIT;
            ensure!(is_starting, "{name} did not start: {}", fs::read_to_string(&stderr)?);
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(proxy)
    }

    pub(super) fn resident_mib(&self) -> Result<f64> {
        crate::measure::memory_mib(self.child.id(), "VmRSS")
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = killpg(Pid::from_raw(self.child.id().cast_signed()), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// Keeps our `PATH`, on which its interpreter is.
fn rival(stage: &Stage, program: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("HOME", stage.path("user"));
    command
}

fn server_words(stage: &Stage) -> Vec<String> {
    let server = stage.command(Route::Direct);
    let words = std::iter::once(server.get_program()).chain(server.get_args());
    words.map(|word| word.to_string_lossy().into_owned()).collect()
}
