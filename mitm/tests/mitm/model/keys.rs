use super::*;

const GEMINI: &str = "generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent";
const KEY: &str = "x-api-key: $ANTHROPIC_API_KEY";

#[tokio::test]
async fn the_fake_turns_real_in_its_position_and_an_echo_is_masked() {
    let run = User::default().start(|request| reply(200, request.to_owned())).await;
    for (url, headers, want) in [
        (MESSAGES, KEY, r#""x-api-key": "made"#),
        (MESSAGES, &format!("{KEY}|authorization: Bearer $ANTHROPIC_API_KEY"), r#""x-api-key": "made"#),
        ("api.openai.com/v1/responses", "authorization: bearer $CODEX_API_KEY", r#""Bearer made"#),
        (
            GEMINI,
            "x-goog-api-key: $GEMINI_API_KEY|x-goog-fieldmask: candidates",
            r#""x-goog-api-key": "made"#,
        ),
        (&format!("{GEMINI}?%6bey=$GOOGLE_API_KEY&alt=sse"), "", "?alt=sse&key=made"),
    ] {
        let (status, echo) = run.post(url, headers, ASK).await;
        let arrived = run.arrived().concat();
        assert!(arrived.contains(want) && arrived.ends_with(ASK), "{arrived}");
        assert!(
            arrived.matches(REAL).count() == 1 && !arrived.contains("icfake") && !arrived.contains("mask")
        );
        assert!(status == 200 && echo.contains("****") && !echo.contains(REAL), "{echo}");
    }
    let fake = &run.models.variables()["ANTHROPIC_API_KEY"];
    run.post(MESSAGES, &format!("{KEY}|x-note: {fake}"), &ASK.replace("PROMPT", fake)).await;
    assert_eq!(run.arrived().concat().matches(fake).count(), 2);
    let log = format!("{:?}", run.log.lines);
    assert!(log.contains("gemini-2.5-pro") && !log.contains(REAL) && !log.contains("PROMPT"));
}

#[tokio::test]
async fn a_local_models_dummy_key_does_not_garble_its_answer() {
    for (key, status, want) in [
        ("x", 200, "run lm-studio on linux"),
        ("lm-studio", 200, "run lm-studio on linux"),
        ("x", 401, "run lm-studio on linu*"),
    ] {
        let user = User { key: Some(key), ..User::default() };
        let run = user.start(move |_| reply(status, "run lm-studio on linux")).await;
        assert_eq!(run.post(MESSAGES, KEY, ASK).await.1, want);
    }
}

#[tokio::test]
async fn nothing_else_reaches_the_provider() {
    let run = User::default().start(|_| reply(200, ANSWER)).await;
    for (url, headers, rule) in [
        (MESSAGES, "", "missing-key"),
        (MESSAGES, "x-api-key: theirs", "foreign-key"),
        (MESSAGES, "x-api-key: $ANTHROPIC_API_KEY!", "foreign-key"),
        (MESSAGES, "x-api-key: $OPENAI_API_KEY", "foreign-key"),
        (MESSAGES, "authorization: Bearer $ANTHROPIC_API_KEY", "missing-key"),
        (MESSAGES, &format!("{KEY}|x-api-key: theirs"), "foreign-key"),
        (MESSAGES, &format!("{KEY}|X_Api_Key: theirs"), "foreign-key"),
        (MESSAGES, &format!("{KEY}|authorization: Basic dGhlaXJz"), "foreign-key"),
        (MESSAGES, &format!("{KEY}|cookie: sessionKey=theirs"), "foreign-key"),
        (&format!("{GEMINI}?key=theirs"), "x-goog-api-key: $GEMINI_API_KEY", "foreign-key"),
        (&format!("{GEMINI}?key=$GEMINI_API_KEY&access_token=theirs"), "", "query"),
        (&format!("{GEMINI}?key=$GEMINI_API_KEY&fields=candidates"), "", "query"),
        (&format!("{MESSAGES}/batches"), KEY, "endpoint"),
        ("api.anthropic.com/v1/files", KEY, "endpoint"),
        ("platform.claude.com/v1/messages", KEY, "endpoint"),
        ("openrouter.ai/api/v1/chat/completions", "authorization: Bearer theirs", "no-key"),
        (MESSAGES, &format!("{KEY}|content-encoding: gzip"), "bad-body"),
    ] {
        let (status, text) = run.post(url, headers, ASK).await;
        assert!((400..500).contains(&status) && text.contains("ic-gateway: "), "{headers}: {text}");
        assert_eq!(run.log.of("refused").pop().unwrap()["rule"], rule, "{url} {headers}");
    }
    assert_eq!(run.post(MESSAGES, KEY, &" ".repeat((32 << 20) + 1)).await.0, 413);
    assert_eq!(run.arrived(), [""; 0]);
    assert_eq!((run.ask().await.0, run.arrived().len()), (200, 1));
}

#[tokio::test]
async fn a_request_that_cannot_be_recorded_does_not_leave() {
    let log = Log { is_broken: true, ..Log::default() };
    let run = User { log, ..User::default() }.start(|_| reply(200, ANSWER)).await;
    assert!(run.ask().await.1.contains("the disk is full"));
    assert_eq!(run.arrived(), [""; 0]);
}
