//! Two gateways start at once in a new home and workspace, work side by side, and one is killed.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::future::try_join_all;
use serde_json::json;

use crate::call::{Answer, Call, Expected, STEADY};
use crate::client::Client;
use crate::gateway::{Gateway, Launch, Transport};
use crate::kill::{batch, call_until_killed};
use crate::ledger::Ledger;
use crate::processes::wait_until_none_is_left;
use crate::stage::{ESCALATING_TOOL, SMALL_PARTS, Stage};
use crate::wait::wait_for;

const BATCHES: usize = 5;
const GRANTS_EACH: usize = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 100)]
    times: usize,
}

pub(crate) async fn run(args: &Args, rng: &mut Rng) -> Result<()> {
    let mut received = 0;
    for number in 0..args.times {
        let stage = Stage::new(&std::env::temp_dir(), &[], SMALL_PARTS)?;
        let launch = Launch::new(&stage, &[Transport::Http, Transport::Socket], number % 2 == 0);
        received += trial(launch, rng).await.with_context(|| format!("pair {number}"))?.received();
    }
    println!(
        "{} pairs of gateways kept one token and all {} grants",
        args.times,
        args.times * 2 * GRANTS_EACH
    );
    println!(
        "{received} calls reached a server, all recorded; every log verifies and every next start was clean"
    );
    Ok(())
}

async fn trial(launch: Launch<'_>, rng: &mut Rng) -> Result<Ledger> {
    let (mut survivor, mut doomed) = (launch.start()?, Launch { socket: "other.sock", ..launch }.start()?);
    let lived = live(launch.stage, &mut survivor, &mut doomed, rng).await;
    let mut answers = lived.with_context(|| format!("{}\n{}", survivor.last_words(), doomed.last_words()))?;
    wait_until_none_is_left().await?;
    answers.push(launch.run_cleanly().await?);

    let grants = launch.stage.report(&["approvals", "grants"]).await?;
    ensure!(grants.as_array().map(Vec::len) == Some(2 * GRANTS_EACH), "a grant was lost: {grants}");
    let ledger = Ledger::read(launch.stage, &launch.logs()).await?;
    ledger.check(&answers)?;
    ledger.check_endings(&answers)?;
    ledger.check_closed(1)?;
    Ok(ledger)
}

async fn live(
    stage: &Stage,
    survivor: &mut Gateway,
    doomed: &mut Gateway,
    rng: &mut Rng,
) -> Result<Vec<Answer>> {
    // Both raced to make the token, and both must take the one that is in the file.
    let (mut one, mut other) =
        (survivor.connect(Transport::Http).await?, doomed.connect(Transport::Http).await?);
    let (mut ones, mut others) = (Vec::new(), Vec::new());
    let (one_rng, other_rng) = (&mut rng.fork(), &mut rng.fork());
    tokio::try_join!(work(&mut one, one_rng, &mut ones), work(&mut other, other_rng, &mut others))?;

    let (mut one, mut other) =
        (survivor.connect(Transport::Socket).await?, doomed.connect(Transport::Socket).await?);
    let escalating =
        || [(); GRANTS_EACH].map(|()| Call::new(STEADY, ESCALATING_TOOL, json!({}), Expected::Success));
    let asked = [escalating(), escalating()];
    tokio::try_join!(
        one.exchange(&asked[0], &mut ones),
        other.exchange(&asked[1], &mut others),
        grant_all(stage)
    )?;

    tokio::try_join!(
        work(&mut one, one_rng, &mut ones),
        call_until_killed(&mut other, doomed.id, other_rng, &mut others),
    )?;
    doomed.wait().await?;
    one.call(Call::echo(STEADY, Expected::Success), &mut ones).await?;
    survivor.stop().await?;
    survivor.check_silence()?;
    doomed.check_silence()?;
    Ok([ones, others].concat())
}

async fn work(client: &mut Client, rng: &mut Rng, answers: &mut Vec<Answer>) -> Result<()> {
    for _ in 0..BATCHES {
        client.exchange(&batch(rng), answers).await?;
    }
    Ok(())
}

/// Answers every request of both gateways at once, so that they compete for the file of grants.
async fn grant_all(stage: &Stage) -> Result<()> {
    let open = wait_for("every request to be listed", async || {
        // `list` gives up on a gateway after two seconds, which a busy machine can take.
        let listed = stage.report(&["approvals", "list"]).await.unwrap_or_default();
        Ok(listed.as_array().filter(|open| open.len() == 2 * GRANTS_EACH).cloned())
    })
    .await?;
    let ids = open.iter().filter_map(|request| request["id"].as_str());
    try_join_all(ids.map(async |id| stage.run(&["approvals", "approve", id, "--always"]).await))
        .await
        .map(drop)
}
