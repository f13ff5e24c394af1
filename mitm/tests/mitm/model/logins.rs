use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use http_body_util::channel::Channel;
use serde_json::json;

use super::*;
use crate::clock::{TICK, lasts, pass, stopped};

const CLAUDE_FILE: &str = ".claude/.credentials.json";
const FAR_OFF_MS: u64 = 4_000_000_000_000;
const PROVIDERS: &str = "version: 1
providers:
  anthropic:
    host: api.anthropic.com
    baseUrlVariable: BASE
    format: messages
    metered: [POST /v1/messages]
    keys:
      - variables: [TOKEN]
        in: [bearer]
        logins: [{store: claude-code, tokenUrl: $MOCK/token}, {store: anthropic-cli, tokenUrl: $MOCK/token},
                 {store: codex, tokenUrl: $MOCK/token}]";

fn write(home: &Path, file: &str, content: Value) {
    fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
    fs::write(home.join(file), content.to_string()).unwrap();
}

fn log_in(home: &Path, access: &str, expires_at: u64) {
    let login = json!({"accessToken": access, "refreshToken": "refresh-1", "expiresAt": expires_at, "scopes": ["a", "b"]});
    write(home, CLAUDE_FILE, json!({"claudeAiOauth": login, "other": 1}));
}

/// Accepts only `access-2`, which the token endpoint issues if `grants`.
async fn start(home: &Path, grants: bool) -> Run {
    let grant = r#"{"access_token":"access-2","refresh_token":"refresh-2","expires_in":3600,"scope":"a c"}"#;
    let answer = move |request: &str| match request {
        _ if grants && request.starts_with("POST /token") && request.contains("refresh-1") => {
            reply(200, grant)
        }
        _ if request.contains("Bearer access-2") => reply(200, ANSWER),
        _ => reply(401, request.to_owned()),
    };
    User { home: Some(home), providers: Some(PROVIDERS), ..User::default() }.start(answer).await
}

async fn ask(run: &Run) -> u16 {
    let (status, text) = run.post(MESSAGES, "authorization: Bearer $TOKEN", ASK).await;
    assert!(!text.contains("access-") && !text.contains("refresh-"), "{text}");
    status
}

fn grants(run: &Run) -> Vec<String> {
    run.arrived().into_iter().filter(|request| request.starts_with("POST /token")).collect()
}

#[tokio::test]
async fn an_expired_or_rejected_token_is_renewed_once_and_saved() {
    for expires_at in [1, FAR_OFF_MS] {
        let home = tempfile::tempdir().unwrap();
        log_in(home.path(), "access-1", expires_at);
        let run = start(home.path(), true).await;
        assert_eq!(tokio::join!(ask(&run), ask(&run), ask(&run)), (200, 200, 200));
        let [grant] = &grants(&run)[..] else { panic!("one grant") };
        let sent = json!({"grant_type": "refresh_token", "refresh_token": "refresh-1",
                          "client_id": "9d1c250a-e61b-44d9-88ed-5944d1962f5e", "scope": "a b"});
        assert!(grant.contains("application/json") && grant.ends_with(&sent.to_string()), "{grant}");
        let path = home.path().join(CLAUDE_FILE);
        let saved: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let login = &saved["claudeAiOauth"];
        assert!(
            login["refreshToken"] == "refresh-2"
                && login["scopes"] == json!(["a", "c"])
                && saved["other"] == 1
        );
        assert!((1_700_000_000_000..FAR_OFF_MS).contains(&login["expiresAt"].as_u64().unwrap()));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(run.log.hidden.take().ends_with(&["access-2".into(), "refresh-2".into()]));
    }
}

#[tokio::test]
async fn a_chatgpt_login_is_renewed_when_its_token_expires_and_names_its_account() {
    let home = tempfile::tempdir().unwrap();
    // The middle of the token is `{"exp":1}`.
    let tokens =
        json!({"access_token": "a.eyJleHAiOjF9.c", "refresh_token": "refresh-1", "account_id": "mine"});
    write(home.path(), ".codex/auth.json", json!({"tokens": tokens, "other": 1}));
    let run = start(home.path(), true).await;
    let headers = "authorization: Bearer $TOKEN|chatgpt-account-id: another";
    assert_eq!(run.post(MESSAGES, headers, ASK).await.0, 200);
    let [grant, request] = &run.arrived()[..] else { panic!("one grant, and then one request") };
    assert!(grant.contains("app_EMoamEEZ73f0CkXaXp7hrann"), "{grant}");
    assert!(request.contains(r#""chatgpt-account-id": "mine""#) && !request.contains("another"), "{request}");
    let saved: Value =
        serde_json::from_slice(&fs::read(home.path().join(".codex/auth.json")).unwrap()).unwrap();
    assert_eq!(
        saved["tokens"],
        json!({"access_token": "access-2", "refresh_token": "refresh-2", "account_id": "mine"})
    );
    assert!(saved["last_refresh"].is_string() && saved["other"] == 1);
}

#[tokio::test]
async fn another_programs_renewal_is_used_without_a_grant() {
    let home = tempfile::tempdir().unwrap();
    log_in(home.path(), "access-1", 1);
    let run = start(home.path(), true).await;
    log_in(home.path(), "access-2", FAR_OFF_MS);
    assert_eq!((ask(&run).await, grants(&run).len()), (200, 0));
}

#[tokio::test]
async fn a_failed_grant_is_not_repeated_and_loses_nothing() {
    let home = tempfile::tempdir().unwrap();
    log_in(home.path(), "access-1", 1);
    let before = fs::read(home.path().join(CLAUDE_FILE)).unwrap();
    let run = start(home.path(), false).await;
    assert_eq!((ask(&run).await, ask(&run).await, grants(&run).len()), (401, 401, 1));
    assert!(run.log.warnings.take().concat().contains("log in again"));
    assert_eq!(fs::read(home.path().join(CLAUDE_FILE)).unwrap(), before);
}

#[tokio::test]
async fn the_anthropic_command_lines_login_is_renewed_with_its_own_client() {
    let home = tempfile::tempdir().unwrap();
    let login = json!({"access_token": "access-1", "refresh_token": "refresh-1", "expires_at": 1});
    write(home.path(), ".config/anthropic/credentials/default.json", login);
    write(
        home.path(),
        ".config/anthropic/configs/default.json",
        json!({"authentication": {"client_id": "c"}}),
    );
    let run = start(home.path(), true).await;
    assert_eq!(ask(&run).await, 200);
    assert!(grants(&run).concat().ends_with(r#""refresh_token":"refresh-1","client_id":"c"}"#));
}

/// An expired login, whose token endpoint answers with `grant`.
async fn renewing(home: &Path, grant: impl Fn() -> Body + Send + Sync + 'static) -> Run {
    log_in(home, "access-1", 1);
    let answer = move |request: &str| match request {
        _ if request.starts_with("POST /token") => Response::new(grant()),
        _ if request.contains("Bearer access-2") => reply(200, ANSWER),
        _ => reply(401, ""),
    };
    User { home: Some(home), providers: Some(PROVIDERS), ..User::default() }.start(answer).await
}

#[tokio::test]
async fn the_size_of_a_grant() {
    for (bytes, want) in [(64 << 10, 200), ((64 << 10) + 1, 401)] {
        let (home, grant) = (tempfile::tempdir().unwrap(), r#"{"access_token":"access-2"}"#);
        let padded = move || body::full(grant.to_owned() + &" ".repeat(bytes - grant.len()));
        assert_eq!(ask(&renewing(home.path(), padded).await).await, want);
    }
}

#[tokio::test]
async fn the_wait_for_a_grant_and_the_pause_after_it() {
    stopped(async {
        let (home, limit) = (tempfile::tempdir().unwrap(), Duration::from_secs(30));
        let (_open, endless) = Channel::<Bytes>::new(1);
        let first = Mutex::new(Some(body::boxed(endless)));
        let run = renewing(home.path(), move || first.lock().unwrap().take().unwrap_or_default()).await;
        assert_eq!((lasts(limit, ask(&run)).await, grants(&run).len()), (401, 1));
        for (wait, granted) in [(limit - TICK, 0), (TICK, 1)] {
            pass(wait).await;
            assert_eq!((ask(&run).await, grants(&run).len()), (401, granted));
        }
    })
    .await;
}

const RENEWAL_LOCKS: [&str; 2] = [".claude/.oauth_refresh.lock", ".claude.lock"];

#[tokio::test]
async fn a_renewal_waits_for_claude_codes_and_uses_its_result() {
    stopped(async {
        for lock in RENEWAL_LOCKS {
            let home = tempfile::tempdir().unwrap();
            log_in(home.path(), "access-1", 1);
            fs::create_dir(home.path().join(lock)).unwrap();
            let run = start(home.path(), true).await;
            let claude_code = async {
                pass(Duration::from_secs(1)).await;
                log_in(home.path(), "access-2", FAR_OFF_MS);
                fs::remove_dir(home.path().join(lock)).unwrap();
                pass(Duration::from_secs(1)).await;
            };
            assert_eq!((tokio::join!(ask(&run), claude_code).0, grants(&run).len()), (200, 0), "{lock}");
        }
    })
    .await;
}

#[tokio::test]
async fn the_wait_for_a_lock() {
    stopped(async {
        let home = tempfile::tempdir().unwrap();
        log_in(home.path(), "access-1", 1);
        let lock = home.path().join(RENEWAL_LOCKS[0]);
        fs::create_dir(&lock).unwrap();
        // The real clock decides whether a lock is stale.
        fs::File::open(&lock).unwrap().set_modified(SystemTime::now() + Duration::from_secs(3600)).unwrap();
        let run = start(home.path(), true).await;
        assert_eq!((tokio::join!(ask(&run), pass(Duration::from_secs(20))).0, grants(&run).len()), (401, 0));
        assert!(lock.exists() && run.log.warnings.take().concat().contains(".oauth_refresh.lock"));
    })
    .await;
}

#[tokio::test]
async fn a_dead_programs_locks_are_taken_over_held_during_the_grant_and_released() {
    let home = tempfile::tempdir().unwrap();
    let locks =
        [RENEWAL_LOCKS[0], RENEWAL_LOCKS[1], ".claude/.storage-write.lock"].map(|it| home.path().join(it));
    let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(1);
    for lock in &locks {
        fs::create_dir_all(lock).unwrap();
        fs::File::open(lock).unwrap().set_modified(long_ago).unwrap();
    }
    let held = locks.clone();
    let grant = move || {
        assert!(held[..2].iter().all(|lock| lock.metadata().unwrap().modified().unwrap() > long_ago));
        body::full(r#"{"access_token":"access-2"}"#)
    };
    assert_eq!(ask(&renewing(home.path(), grant).await).await, 200);
    assert!(locks.iter().all(|lock| !lock.exists()));
}

#[tokio::test]
async fn a_login_that_the_user_made_during_the_grant_is_not_overwritten() {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().to_owned();
    let grant = move || {
        log_in(&path, "another-account", FAR_OFF_MS);
        body::full(r#"{"access_token":"access-2"}"#)
    };
    assert_eq!(ask(&renewing(home.path(), grant).await).await, 200);
    assert!(fs::read_to_string(home.path().join(CLAUDE_FILE)).unwrap().contains("another-account"));
}
