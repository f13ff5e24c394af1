//! A login that another program saved: its access token is used, and renewed in that program's file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::Request;
use ic_documents::Document;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;
use url::{Url, form_urlencoded};

use super::{Event, Journal};
use crate::{BodyError, Dialer, HttpClient};

const RENEW_WITHIN_SECONDS: u64 = 5 * 60;
const GRANT_DEADLINE: Duration = Duration::from_secs(30);
/// An agent can provoke a 401 at will, and each grant replaces the user's tokens.
const PAUSE_BETWEEN_GRANTS: Duration = Duration::from_secs(30);
const MAX_GRANT_BYTES: usize = 64 << 10;
/// Claude Code's public client, to which its refresh tokens are bound.
const CLAUDE_CODE_CLIENT: &str = "9d1c250a-e61b-44d9-88ed-5944d1962f5e";

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct LoginSource {
    store: Store,
    token_url: Url,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Store {
    ClaudeCode,
    AnthropicCli,
}

struct Layout {
    file: &'static str,
    /// A JSON Pointer to the object that holds the three keys.
    section: &'static str,
    keys: [&'static str; 3],
    ticks_per_second: u64,
}

impl Store {
    fn layout(self) -> Layout {
        match self {
            Self::ClaudeCode => Layout {
                file: ".claude/.credentials.json",
                section: "/claudeAiOauth",
                keys: ["accessToken", "refreshToken", "expiresAt"],
                ticks_per_second: 1000,
            },
            Self::AnthropicCli => Layout {
                file: ".config/anthropic/credentials/default.json",
                section: "",
                keys: ["access_token", "refresh_token", "expires_at"],
                ticks_per_second: 1,
            },
        }
    }
}

#[derive(Clone)]
struct Tokens {
    access: SecretString,
    refresh: Option<SecretString>,
    /// In Unix seconds.
    expires_at: u64,
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<u32>,
}

pub(super) struct Login {
    source: LoginSource,
    user_home: PathBuf,
    dialer: Dialer,
    /// Held during a grant, since a refresh token works only once.
    state: tokio::sync::Mutex<State>,
}

struct State {
    tokens: Tokens,
    /// The access token that the file last held, which is not ours if saving failed.
    in_file: SecretString,
    last_grant: Option<Instant>,
}

impl Login {
    pub(super) fn find(
        source: &LoginSource,
        home: &Path,
        dialer: &Dialer,
        log: &dyn Journal,
    ) -> Option<Self> {
        let tokens = read(source.store, home, log)?;
        let state = State { in_file: tokens.access.clone(), tokens, last_grant: None }.into();
        Some(Self { source: source.clone(), user_home: home.to_owned(), dialer: dialer.clone(), state })
    }

    /// The best token to be had. `rejected` is one that the provider has just answered with 401.
    pub(super) async fn token(&self, rejected: Option<&SecretString>, log: &dyn Journal) -> SecretString {
        let is_stale = |tokens: &Tokens| {
            tokens.expires_at <= now() + RENEW_WITHIN_SECONDS
                || rejected.is_some_and(|token| token.expose_secret() == tokens.access.expose_secret())
        };
        let state = &mut *self.state.lock().await;
        // The program that owns the file may have renewed the login already.
        if is_stale(&state.tokens)
            && let Some(saved) = read(self.source.store, &self.user_home, log)
            && saved.access.expose_secret() != state.in_file.expose_secret()
        {
            (state.in_file, state.tokens) = (saved.access.clone(), saved);
        }
        if is_stale(&state.tokens) && state.last_grant.is_none_or(|at| at.elapsed() >= PAUSE_BETWEEN_GRANTS) {
            if let Err(cause) = self.renew(state, log).await {
                log.warn(&format!(
                    "the Claude login needs attention: {cause}; log in again outside the gateway"
                ));
            }
            state.last_grant = Some(Instant::now());
        }
        state.tokens.access.clone()
    }

    async fn renew(&self, state: &mut State, log: &dyn Journal) -> Result<(), BodyError> {
        let refresh = state.tokens.refresh.clone().ok_or("it has no refresh token")?;
        log.record(&Event::Refresh { host: self.source.token_url.host_str().unwrap_or_default() })?;
        let grant = tokio::time::timeout(GRANT_DEADLINE, self.grant(refresh.expose_secret())).await??;
        log.hide(&grant.access_token);
        grant.refresh_token.iter().for_each(|token| log.hide(token));
        state.tokens = Tokens {
            access: grant.access_token.into(),
            refresh: Some(grant.refresh_token.map_or(refresh, Into::into)),
            expires_at: now() + u64::from(grant.expires_in.unwrap_or(3600)),
        };
        self.save(&state.tokens).map_err(|cause| format!("it was renewed but not saved ({cause})"))?;
        state.in_file = state.tokens.access.clone();
        Ok(())
    }

    async fn grant(&self, refresh: &str) -> Result<Grant, BodyError> {
        let request = Request::post(self.source.token_url.as_str());
        let (request, body) = match self.source.store {
            Store::ClaudeCode => {
                let pairs = [
                    ("grant_type", "refresh_token"),
                    ("refresh_token", refresh),
                    ("client_id", CLAUDE_CODE_CLIENT),
                ];
                let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
                (request.header("content-type", "application/x-www-form-urlencoded"), form)
            }
            Store::AnthropicCli => {
                let profile = Document::load(self.user_home.join(".config/anthropic/configs/default.json"))?;
                let client =
                    profile.value_at(&["authentication", "client_id"]).ok_or("it has no client_id")?;
                let body =
                    json!({"grant_type": "refresh_token", "refresh_token": refresh, "client_id": client});
                let request = request.header("content-type", "application/json");
                (request.header("anthropic-beta", "oauth-2025-04-20"), body.to_string())
            }
        };
        let request = request.header("user-agent", "ic-gateway").body(Bytes::from(body))?;
        let response = HttpClient::new(&self.source.token_url, self.dialer.clone())?.send(request).await?;
        if !response.status().is_success() {
            return Err(format!("the token endpoint answered {}", response.status()).into());
        }
        let body = Limited::new(response.into_body(), MAX_GRANT_BYTES).collect().await?.to_bytes();
        // The parser's own message could quote a token.
        serde_json::from_slice(&body).map_err(|_| "the token endpoint's answer holds no token".into())
    }

    /// Replaces the file in one step, for its owner alone, and keeps its other keys.
    fn save(&self, tokens: &Tokens) -> io::Result<()> {
        let Layout { file, section, keys, ticks_per_second } = self.source.store.layout();
        let path = self.user_home.join(file).canonicalize()?;
        let mut whole = Document::load(&path).map_err(|_| io::ErrorKind::InvalidData)?.value().clone();
        let section = whole.pointer_mut(section).and_then(Value::as_object_mut);
        let values = [
            tokens.access.expose_secret().into(),
            tokens.refresh.as_ref().map(ExposeSecret::expose_secret).into(),
            Value::from(tokens.expires_at * ticks_per_second),
        ];
        section.ok_or(io::ErrorKind::InvalidData)?.extend(keys.map(String::from).into_iter().zip(values));
        let mut fresh = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        fresh.write_all(whole.to_string().as_bytes())?;
        fresh.as_file().sync_data()?;
        fresh.persist(&path).map(drop).map_err(io::Error::from)
    }
}

fn read(store: Store, user_home: &Path, log: &dyn Journal) -> Option<Tokens> {
    let Layout { file, section, keys: [access, refresh, expires_at], ticks_per_second } = store.layout();
    let unreadable = |_: &_| log.warn(&format!("~/{file} cannot be read, so its login is not used"));
    let document = Document::load_if_present(user_home.join(file)).inspect_err(unreadable).ok()??;
    let section = document.value().pointer(section)?;
    let token = |key: &str| {
        section[key].as_str().filter(|it| !it.is_empty()).inspect(|it| log.hide(it)).map(SecretString::from)
    };
    let expires_at = section[expires_at].as_u64().map_or(u64::MAX, |ticks| ticks / ticks_per_second);
    Some(Tokens { access: token(access)?, refresh: token(refresh), expires_at })
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
