//! The limits on model requests in `docs/reference/limits.md`, each at its value and just past it.

use std::time::Duration;

use http_body_util::channel::Channel;
use tokio::io::AsyncReadExt;

use super::budgets::streaming;
use super::*;
use crate::clock::{TICK, lasts, pass, settle, stopped};

const KEY: &str = "x-api-key: $ANTHROPIC_API_KEY";

/// Sends `text` with no announced length, and leaves the body open unless it `ends`.
async fn post_unsized(run: &Run, text: String, ends: bool) -> u16 {
    let (mut sender, channel) = Channel::<Bytes>::new(1);
    sender.send_data(text.into()).await.unwrap();
    let _open = (!ends).then_some(sender);
    let request = Request::post(format!("https://{MESSAGES}"))
        .header("x-api-key", &run.models.variables()["ANTHROPIC_API_KEY"])
        .body(body::boxed(channel));
    let origin = Origin::https("api.anthropic.com").unwrap();
    run.models.handle(&origin, request.unwrap()).await.status().as_u16()
}

#[tokio::test]
async fn a_body_of_unannounced_length() {
    let run = User::default().start(|_| reply(200, ANSWER)).await;
    // A body that is read in full is then refused for not being JSON.
    for (bytes, want) in [(32 << 20, 400), ((32 << 20) + 1, 413)] {
        assert_eq!(post_unsized(&run, "x".repeat(bytes), true).await, want);
    }
}

#[tokio::test]
async fn levels_of_message_content() {
    let run = User::default().start(|_| reply(200, ANSWER)).await;
    for (levels, want) in [(16, 200), (17, 400)] {
        let messages = (2..=levels).rev().fold(String::new(), |inner, level| match level % 2 {
            0 => format!("[{inner}]"),
            _ if inner.is_empty() => "{}".into(),
            _ => format!(r#"{{"content":{inner}}}"#),
        });
        let (status, text) = run.post(MESSAGES, KEY, &format!(r#"{{"messages":{messages}}}"#)).await;
        assert_eq!((status, text.contains("nested too deeply")), (want, want == 400));
    }
}

#[tokio::test]
async fn waits_for_a_client() {
    stopped(async {
        let ((run, mut streams), limit) = (streaming(Budget::default()).await, Duration::from_secs(60));
        assert_eq!(lasts(limit, post_unsized(&run, ASK.into(), false)).await, 400);
        for (wait, is_served) in [(limit - TICK, true), (limit + TICK, false)] {
            let response = run.open(MESSAGES, KEY, ASK).await;
            let mut stream = streams.recv().await.unwrap();
            // More pieces than are queued for the client.
            for _ in 0..8 {
                stream.send_data("data: {}\n\n".into()).await.unwrap();
                settle().await;
            }
            drop(stream);
            pass(wait).await;
            assert_eq!(response.collect().await.is_ok(), is_served);
        }
    })
    .await;
}

#[tokio::test]
async fn silence_from_the_provider() {
    stopped(async {
        let ((run, _streams), limit) = (streaming(Budget::default()).await, Duration::from_mins(30));
        let response = run.open(MESSAGES, KEY, ASK).await;
        let error = lasts(limit, response.collect()).await.unwrap_err();
        assert!(error.to_string().contains("broke off"), "{error}");

        let (silent, _) =
            listen(|mut stream, _| async move { drop(stream.read_to_end(&mut Vec::new()).await) }).await;
        let run = User::default().start_at(silent, Events::default());
        assert_eq!(lasts(limit, run.ask()).await.0, 504);
    })
    .await;
}
