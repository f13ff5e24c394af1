//! `ic-gateway health`: asks a listening gateway whether it is well, for images that have no HTTP client.

use std::io::{self, Write as _};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::Request;
use ic_base::text::printable;
use ic_config::Environment;
use ic_listen::Address;
use ic_mcp::wire::{Line, LineReader, Message};
use ic_mitm::{Dialer, DialerSettings, HttpClient};
use ic_session::{Usage, usage};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use url::Url;

const ANSWER_WAIT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 4 << 10;
const PING: &[u8] = b"{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"ping\"}\n";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// unix:PATH, HOST:PORT, or the gateway's URL
    #[arg(value_name = "ADDR", env = "IC_GATEWAY_HEALTH_ADDR")]
    address: String,
}

pub(super) async fn run(Args { address }: Args) -> Result<ExitCode> {
    let ask = async {
        match address.parse() {
            Ok(Address::Unix(path)) => ping(&path).await,
            Ok(tcp) => get_healthz(&format!("http://{tcp}")).await,
            Err(_) => get_healthz(&address).await,
        }
    };
    let answer = tokio::time::timeout(ANSWER_WAIT, ask).await;
    let answer =
        answer.with_context(|| format!("the gateway did not answer within {} s", ANSWER_WAIT.as_secs()))?;
    // A broken pipe is quiet only if it is our own output's.
    answer.map_err(|error| if error.is::<Usage>() { error } else { anyhow!("{error:#}") })?;
    writeln!(io::stdout(), "ok")?;
    Ok(ExitCode::SUCCESS)
}

async fn ping(path: &Path) -> Result<()> {
    let stream = UnixStream::connect(path).await;
    let mut stream = stream.with_context(|| format!("no gateway is listening on unix:{}", path.display()))?;
    stream.write_all(PING).await?;
    let mut lines = LineReader::new(stream, MAX_ANSWER_BYTES);
    let is_pong = |text: &[u8]| matches!(Message::parse(text), Ok(Message::Response(_, Ok(_))));
    ensure!(
        matches!(lines.next().await, Some(Line::Text(text)) if is_pong(text)),
        "what listens on unix:{} does not answer an MCP ping",
        path.display()
    );
    Ok(())
}

async fn get_healthz(address: &str) -> Result<()> {
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| usage("the address must be unix:PATH, HOST:PORT or an http(s) URL"))?;
    let path = url.path().trim_end_matches('/');
    let base = ["/mcp", "/sse", "/healthz"].into_iter().find_map(|end| path.strip_suffix(end));
    url.set_path(&format!("{}/healthz", base.unwrap_or(path)));
    // The proxy variables of a gateway's container are for its way out, not for a way to it.
    let ssl_cert_file = Environment::capture()?.get("SSL_CERT_FILE").map(Into::into);
    let dialer = Dialer::new(DialerSettings { ssl_cert_file, ..DialerSettings::default() });
    let http = HttpClient::new(&url, dialer).map_err(usage)?;
    let response = http.send(Request::get(url.as_str()).body(Bytes::new())?).await;
    let response = response.with_context(|| format!("no gateway answers at {url}"))?;
    let status = response.status();
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
    let body = body.map(|body| body.to_bytes()).unwrap_or_default();
    ensure!(status.is_success(), "{url} says {status}: {}", printable(String::from_utf8_lossy(&body).trim()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use ic_testing::{HeldClock, Scene, around, assert_outcome};
    use tokio::io::AsyncWriteExt;
    use tokio::net::UnixListener;
    use tokio::sync::Mutex;

    use crate::commands::Cli;

    #[tokio::test(start_paused = true)]
    async fn health_waits_5_seconds() {
        let clock = HeldClock::new();
        for (delay, in_time) in around(5) {
            let scene = Scene::new();
            let socket = scene.path("gateway.sock");
            let (listener, stream) = (UnixListener::bind(&socket).unwrap(), Mutex::new(None));
            let health =
                Cli::parse_from(["ic-gateway", "health", &format!("unix:{}", socket.display())]).run();
            let asked = async { *stream.lock().await = Some(listener.accept().await.unwrap().0) };
            let answer = async || {
                let pong = b"{\"jsonrpc\":\"2.0\",\"id\":0,\"result\":{}}\n";
                stream.lock().await.as_mut().unwrap().write_all(pong).await.unwrap();
            };
            assert_outcome(clock.delay(delay, health, asked, answer).await, in_time, "within 5 s");
        }
    }
}
