use super::*;

#[tokio::test]
async fn only_a_plain_id_of_the_users_own_conversation_is_noted() {
    let run = User::default().start(|_| reply(200, ANSWER)).await;
    let (longest, too_long) = (format!("session-id: {:064}", 1), format!("session-id: {:065}", 1));
    for (headers, is_noted) in [
        ("x-claude-code-session-id: 5d1c-8a0e", true),
        (r#"session-id: a|x-codex-turn-metadata: {"thread_source":"user"}"#, true),
        (r#"session-id: a|x-codex-turn-metadata: {"thread_source":"thread_title"}"#, false),
        ("x-session-affinity: ses_a|x-parent-session-id: ses_b", false),
        ("session-id: --flag", false),
        ("session-id: a/../b", false),
        (&longest, true),
        (&too_long, false),
    ] {
        assert_eq!(run.post(MESSAGES, &format!("x-api-key: $ANTHROPIC_API_KEY|{headers}"), ASK).await.0, 200);
        assert_eq!(run.log.conversations.take().len(), usize::from(is_noted), "{headers}");
    }
}
