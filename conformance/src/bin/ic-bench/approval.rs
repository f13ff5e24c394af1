//! How long an approved call takes to go on, when its server can already reach what it names.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ic_approvals::{Answer, Client, Waiting};
use serde_json::json;

use crate::measure::percentile;
use crate::peer::Peer;
use crate::stage::Stage;

const APPROVALS: u64 = 300;
const OPEN_WAIT: Duration = Duration::from_secs(60);

/// The clock stops at the result, so the figure also holds the server's turn and the way back.
pub(crate) fn run(stage: &Stage) -> Result<()> {
    let (home, outside) = (stage.path("user/.ironcurtain"), stage.path("outside.txt"));
    fs::write(&outside, "")?;
    fs::create_dir(&home)?;
    fs::write(home.join("config.json"), r#"{"approvals": {"notify": false}}"#)?;
    let mut peer = Peer::start(stage.gateway(), stage.path("approval.stderr"))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let approver = Client::new(&home);
    let mut samples = Vec::new();
    for number in 0..APPROVALS {
        let params = json!({"name": "look", "arguments": {"path": outside, "line": number}});
        let call = json!({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params});
        peer.send(&format!("{call}\n"))?;
        let request = runtime.block_on(opened(&approver))?;
        let start = Instant::now();
        runtime.block_on(approver.answer(&request, Answer::Approve, "benchmark"))?;
        peer.receive()?;
        samples.push(start.elapsed());
    }
    let [p50, p99] = [50, 99].map(|percent| percentile(&mut samples, percent).as_secs_f64() * 1e3);
    println!("\n| Approval | p50, ms | p99, ms |\n|---|---|---|");
    println!("| From sending it to the call's result | {p50:.2} | {p99:.2} |");
    Ok(())
}

async fn opened(approver: &Client) -> Result<Waiting> {
    let start = Instant::now();
    loop {
        if let Some(request) = approver.list().await.waiting.pop() {
            return Ok(request);
        }
        ensure!(start.elapsed() < OPEN_WAIT, "the call was not escalated");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
