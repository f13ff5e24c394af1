use std::time::Duration;

use http_body_util::channel::{Channel, Sender};
use ic_mitm::BodyError;
use tokio::sync::mpsc;

use super::*;

const START: &str = "data: {\"message\":{\"usage\":{\"input_tokens\":7,\"output_tokens\":1}}}\n\n";
const END: &str = "data: {\"usage\":{\"output_tokens\":993}}\n\n";

fn limit(value: f64) -> Option<Limit> {
    Some(Limit { value, enforced: true })
}

/// The test writes each response itself, through the sender that it receives.
pub(super) async fn streaming(budget: Budget) -> (Run, mpsc::UnboundedReceiver<Sender<Bytes, BodyError>>) {
    let (opened, streams) = mpsc::unbounded_channel();
    let answer = move |_: &str| {
        let (sender, channel) = Channel::new(4);
        opened.send(sender).unwrap();
        Response::builder().header("content-type", "text/event-stream").body(body::boxed(channel)).unwrap()
    };
    (User { budget, ..User::default() }.start(answer).await, streams)
}

#[tokio::test]
async fn each_limit_warns_and_then_refuses() {
    let none = Budget { warn_percent: 80, ..Budget::default() };
    // One answer is 600,000 tokens and a dollar.
    for (budget, answered, warnings) in [
        (none, 4, 0),
        (Budget { steps: limit(2.0), ..none }, 2, 1),
        (Budget { tokens: limit(1_300_000.0), ..none }, 3, 1),
        (Budget { cost_usd: limit(1.0), ..none }, 1, 1),
        (Budget { cost_usd: Some(Limit { value: 1.0, enforced: false }), ..none }, 4, 1),
    ] {
        let run = User { budget, ..User::default() }.start(|_| reply(200, ANSWER)).await;
        for step in 0..4 {
            let (status, text) = run.ask().await;
            assert_eq!(
                (status, text.contains("billing_error")),
                if step < answered { (200, false) } else { (402, true) }
            );
        }
        assert_eq!((run.arrived().len() as u64, run.log.warnings.take().len()), (answered, warnings));
        let (tokens, cost_usd) = (600_000 * answered, answered as f64);
        assert_eq!(run.models.spend(), Spend { steps: answered, refusals: 4 - answered, tokens, cost_usd });
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_is_charged_the_providers_count() {
    let (run, mut streams) = streaming(Budget { tokens: limit(1000.0), ..Budget::default() }).await;
    let mut response = run.open(MESSAGES, "x-api-key: $ANTHROPIC_API_KEY", ASK).await;
    let mut stream = streams.recv().await.unwrap();
    stream.send_data(START.into()).await.unwrap();
    assert_eq!(response.frame().await.unwrap().unwrap().into_data().unwrap(), START);
    drop(response);
    for event in ["data: {}\n\n"; 20].into_iter().chain([END]) {
        stream.send_data(event.into()).await.unwrap();
    }
    drop(stream);
    let recorded = async {
        while run.log.of("usage").is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), recorded).await.unwrap();
    let usage = &run.log.of("usage")[0];
    assert!(usage["outputTokens"] == 993 && usage["guessed"] == false, "{usage}");
    assert_eq!(run.ask().await.0, 402);
}

#[tokio::test]
async fn a_burst_overshoots_only_by_what_was_in_flight() {
    let (run, mut streams) = streaming(Budget { tokens: limit(1.0), ..Budget::default() }).await;
    let ask = |run: Run| async move { run.ask().await.0 };
    let burst: tokio::task::JoinSet<u16> = (0..50).map(|_| ask(run.clone())).collect();
    let mut open = Vec::new();
    while open.len() < 32 {
        open.push(streams.recv().await.unwrap());
    }
    for mut stream in open {
        stream.send_data(END.into()).await.unwrap();
    }
    let statuses = tokio::time::timeout(Duration::from_secs(60), burst.join_all()).await.unwrap();
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 32);
}

#[tokio::test]
async fn a_request_still_open_at_the_end_is_guessed_and_recorded() {
    let (run, _streams) = streaming(Budget::default()).await;
    let response = run.open(MESSAGES, "x-api-key: $ANTHROPIC_API_KEY", ASK).await;
    run.models.close().await;
    assert_eq!(run.models.spend().tokens, ASK.len().div_ceil(3) as u64);
    assert_eq!(run.log.of("usage")[0]["guessed"], true);
    assert!(response.into_body().collect().await.is_err());
}

#[tokio::test]
async fn only_the_refusal_for_a_spent_budget_is_marked_as_one() {
    let budget = Budget { steps: limit(1.0), ..Budget::default() };
    let run = User { budget, ..User::default() }.start(|_| reply(402, ANSWER)).await;
    for (key, is_marked) in [("foreign", false), ("$ANTHROPIC_API_KEY", false), ("$ANTHROPIC_API_KEY", true)]
    {
        let response = run.open(MESSAGES, &format!("x-api-key: {key}"), ASK).await;
        assert!(response.status().is_client_error());
        assert_eq!(response.extensions().get::<BudgetSpent>().is_some(), is_marked, "{key}");
    }
}
