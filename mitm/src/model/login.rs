//! A login that another program saved: its access token is used, and renewed in that program's file.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::header::HeaderValue;
use hyper::{HeaderMap, Request};
use ic_base::{Document, files};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::folder_lock::FolderLock;
use super::provider::{LoginSource, Store};
use super::{Event, Journal};
use crate::{BodyError, Dialer, HttpClient};

const RENEW_WITHIN_SECONDS: u64 = 5 * 60;
const GRANT_DEADLINE: Duration = Duration::from_secs(30);
/// Limits how often tokens are renewed: an agent can provoke a 401 at will, and each renewal replaces the user's
/// tokens.
const PAUSE_BETWEEN_GRANTS: Duration = Duration::from_secs(30);
const MAX_GRANT_BYTES: usize = 64 << 10;
/// Claude Code's public client, to which its refresh tokens are bound.
const CLAUDE_CODE_CLIENT: &str = "9d1c250a-e61b-44d9-88ed-5944d1962f5e";
/// The scope that Claude Code asks for. It is used for a saved login that lists no scopes.
const CLAUDE_CODE_SCOPE: &str =
    "user:profile user:inference user:sessions:claude_code user:mcp_servers user:file_upload user:plugins";
/// Codex's public client.
const CODEX_CLIENT: &str = "app_EMoamEEZ73f0CkXaXp7hrann";
/// The ages at which Claude Code takes over a lock on a renewal, and one on the file.
const STALE_RENEWAL: Duration = Duration::from_secs(60);
const STALE_WRITE: Duration = Duration::from_secs(15);

struct FileLayout {
    /// A JSON Pointer to the object that holds the keys below.
    section: &'static str,
    /// Of the access token and the refresh token.
    keys: [&'static str; 2],
    /// The key of the expiry, and its ticks in a second. `None` if only the access token says when it expires.
    expiry: Option<(&'static str, u64)>,
}

impl Store {
    fn layout(self) -> FileLayout {
        match self {
            Self::ClaudeCode => FileLayout {
                section: "/claudeAiOauth",
                keys: ["accessToken", "refreshToken"],
                expiry: Some(("expiresAt", 1000)),
            },
            Self::AnthropicCli => FileLayout {
                section: "",
                keys: ["access_token", "refresh_token"],
                expiry: Some(("expires_at", 1)),
            },
            Self::Codex => {
                FileLayout { section: "/tokens", keys: ["access_token", "refresh_token"], expiry: None }
            }
        }
    }
}

#[derive(Clone)]
struct LoginTokens {
    access: SecretString,
    refresh: Option<SecretString>,
    /// In Unix seconds.
    expires_at: u64,
    /// The ChatGPT workspace that the user chose when logging in.
    account: Option<HeaderValue>,
}

#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<u32>,
    scope: Option<String>,
    id_token: Option<String>,
}

pub(super) struct Login {
    source: LoginSource,
    file: PathBuf,
    dialer: Dialer,
    /// Held during a grant, since a refresh token works only once.
    state: tokio::sync::Mutex<LoginState>,
}

struct LoginState {
    tokens: LoginTokens,
    /// The access token that the file last held. It differs from the one in `tokens` if saving a renewed one failed.
    in_file: SecretString,
    last_grant: Option<Instant>,
}

impl Login {
    pub(super) fn find(
        source: &LoginSource,
        file: PathBuf,
        dialer: &Dialer,
        log: &dyn Journal,
    ) -> Option<Self> {
        let tokens = read(source.store, &file, log)?;
        let state = LoginState { in_file: tokens.access.clone(), tokens, last_grant: None }.into();
        Some(Self { source: source.clone(), file, dialer: dialer.clone(), state })
    }

    /// Returns the access token, renewed first if it is stale. `rejected` is one that the provider has just answered
    /// with 401.
    pub(super) async fn token(&self, rejected: Option<&SecretString>, log: &dyn Journal) -> SecretString {
        let is_stale = |tokens: &LoginTokens| {
            tokens.expires_at <= now() + RENEW_WITHIN_SECONDS
                || rejected.is_some_and(|token| token.expose_secret() == tokens.access.expose_secret())
        };
        let state = &mut *self.state.lock().await;
        if is_stale(&state.tokens) {
            self.adopt_saved(state, log);
        }
        if is_stale(&state.tokens) && state.last_grant.is_none_or(|at| at.elapsed() >= PAUSE_BETWEEN_GRANTS) {
            let renewal = async {
                let locks =
                    self.lock_renewal().await.map_err(|cause| format!("it cannot be locked ({cause})"))?;
                // Whoever held the locks has probably just renewed it.
                self.adopt_saved(state, log).ok_or("it is no longer saved")?;
                if is_stale(&state.tokens) {
                    FolderLock::hold(&locks, self.renew(state, log)).await
                } else {
                    Ok(())
                }
            };
            if let Err(cause) = renewal.await {
                let name = if self.source.store == Store::Codex { "ChatGPT" } else { "Claude" };
                log.warn(&format!(
                    "the {name} login needs attention: {cause}; log in again outside the gateway"
                ));
            }
            state.last_grant = Some(Instant::now());
        }
        state.tokens.access.clone()
    }

    /// What the provider needs beside the token.
    pub(super) async fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if let Some(account) = self.state.lock().await.tokens.account.clone() {
            headers.insert("chatgpt-account-id", account);
        }
        headers
    }

    /// Switches to the tokens in the file if another program has changed them. `None` if the file holds no login.
    fn adopt_saved(&self, state: &mut LoginState, log: &dyn Journal) -> Option<()> {
        let saved = read(self.source.store, &self.file, log)?;
        if saved.access.expose_secret() != state.in_file.expose_secret() {
            (state.in_file, state.tokens) = (saved.access.clone(), saved);
        }
        Some(())
    }

    /// A refresh token works once, and a second use can revoke the login. These are Claude Code's locks,
    /// in its order. For the other stores, the first one still keeps two gateways apart.
    async fn lock_renewal(&self) -> io::Result<Vec<FolderLock>> {
        let own = self.file.with_file_name(".oauth_refresh.lock");
        let mut locks = vec![FolderLock::take(own, STALE_RENEWAL).await?];
        if self.source.store == Store::ClaudeCode {
            let mut beside = self.file.with_file_name("").canonicalize()?.into_os_string();
            beside.push(".lock");
            match FolderLock::take(beside.into(), STALE_RENEWAL).await {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(error),
                // Where the folder above cannot be written, nobody has this lock.
                taken => locks.splice(..0, taken.ok()).for_each(drop),
            }
        }
        Ok(locks)
    }

    async fn renew(&self, state: &mut LoginState, log: &dyn Journal) -> Result<(), BodyError> {
        let refresh = state.tokens.refresh.clone().ok_or("it has no refresh token")?;
        let host = self.source.token_url.host_str().unwrap_or_default();
        log.record(&Event::Refresh { host }).await?;
        let grant = tokio::time::timeout(GRANT_DEADLINE, self.grant(refresh.expose_secret())).await??;
        log.hide(&grant.access_token);
        grant.refresh_token.iter().chain(&grant.id_token).for_each(|token| log.hide(token));
        let stated = grant.expires_in.map(|seconds| now() + u64::from(seconds));
        state.tokens = LoginTokens {
            expires_at: stated.or_else(|| expiry_in(&grant.access_token)).unwrap_or(now() + 3600),
            access: grant.access_token.into(),
            refresh: Some(grant.refresh_token.map_or(refresh, Into::into)),
            account: state.tokens.account.take(),
        };
        // The old token is spent, so the new one is saved even if the lock cannot be had.
        let _writing = FolderLock::take(self.file.with_file_name(".storage-write.lock"), STALE_WRITE).await;
        let saved = self.save(state, grant.scope.as_deref(), grant.id_token);
        saved.map_err(|cause| format!("it was renewed but not saved ({cause})"))?;
        state.in_file = state.tokens.access.clone();
        Ok(())
    }

    async fn grant(&self, refresh: &str) -> Result<TokenResponse, BodyError> {
        let request =
            Request::post(self.source.token_url.as_str()).header("content-type", "application/json");
        let mut body = json!({"grant_type": "refresh_token", "refresh_token": refresh});
        let request = match self.source.store {
            Store::ClaudeCode => {
                let file = Document::load(&self.file).map_err(|_| "its file cannot be read")?;
                let saved = &file.value()["claudeAiOauth"];
                let scopes = saved["scopes"].as_array().into_iter().flatten().filter_map(Value::as_str);
                let scope = scopes.collect::<Vec<_>>().join(" ");
                body["client_id"] = saved["clientId"].as_str().unwrap_or(CLAUDE_CODE_CLIENT).into();
                body["scope"] = if scope.is_empty() { CLAUDE_CODE_SCOPE.into() } else { scope.into() };
                request
            }
            Store::AnthropicCli => {
                let (folder, name) =
                    self.file.ancestors().nth(2).zip(self.file.file_name()).ok_or("it has no profile")?;
                let profile = Document::load(folder.join("configs").join(name))?;
                body["client_id"] =
                    profile.value_at(&["authentication", "client_id"]).ok_or("it has no client_id")?.clone();
                request.header("anthropic-beta", "oauth-2025-04-20")
            }
            Store::Codex => {
                body["client_id"] = CODEX_CLIENT.into();
                request
            }
        };
        let request = request.header("user-agent", "ic-gateway").body(Bytes::from(body.to_string()))?;
        let response = HttpClient::new(&self.source.token_url, self.dialer.clone())?.send(request).await?;
        if !response.status().is_success() {
            return Err(format!("the token endpoint answered {}", response.status()).into());
        }
        let body = Limited::new(response.into_body(), MAX_GRANT_BYTES).collect().await?.to_bytes();
        // The parser's own message could quote a token.
        serde_json::from_slice(&body).map_err(|_| "the token endpoint's answer holds no token".into())
    }

    /// Replaces the file in one step, for its owner alone, and keeps its other keys.
    fn save(
        &self,
        LoginState { tokens, in_file, .. }: &LoginState,
        scope: Option<&str>,
        id_token: Option<String>,
    ) -> io::Result<()> {
        let FileLayout { section, keys, expiry } = self.source.store.layout();
        let path = self.file.canonicalize()?;
        let mut whole = Document::load(&path).map_err(|_| ErrorKind::InvalidData)?.value().clone();
        let section = whole.pointer_mut(section).and_then(Value::as_object_mut);
        let is_ours = |section: &&mut serde_json::Map<_, _>| {
            section.get(keys[0]).and_then(Value::as_str) == Some(in_file.expose_secret())
        };
        let section =
            section.filter(is_ours).ok_or_else(|| io::Error::other("another login has replaced it"))?;
        let values = [Some(&tokens.access), tokens.refresh.as_ref()];
        let values = values.map(|token| Value::from(token.map(ExposeSecret::expose_secret)));
        section.extend(keys.map(String::from).into_iter().zip(values));
        section
            .extend(expiry.map(|(key, ticks)| (key.into(), tokens.expires_at.saturating_mul(ticks).into())));
        if let (Store::ClaudeCode, Some(scope)) = (self.source.store, scope) {
            section.insert("scopes".into(), scope.split_whitespace().collect());
        }
        if self.source.store == Store::Codex {
            section.extend(id_token.map(|token| ("id_token".into(), token.into())));
            whole["last_refresh"] = jiff::Timestamp::now().to_string().into();
        }
        files::replace(&path, whole.to_string(), files::PRIVATE)
    }
}

fn read(store: Store, file: &Path, log: &dyn Journal) -> Option<LoginTokens> {
    let FileLayout { section, keys: [access, refresh], expiry } = store.layout();
    let unreadable =
        |_: &_| log.warn(&format!("{} cannot be read, so its login is not used", file.display()));
    let document = Document::load_if_present(file).inspect_err(unreadable).ok()??;
    let section = document.value().pointer(section)?;
    let token = |key: &str| {
        section[key].as_str().filter(|it| !it.is_empty()).inspect(|it| log.hide(it)).map(SecretString::from)
    };
    let access = token(access)?;
    let expires_at = match expiry {
        Some((key, ticks_per_second)) => section[key].as_u64().map(|ticks| ticks / ticks_per_second),
        None => expiry_in(access.expose_secret()),
    };
    let account = section["account_id"].as_str().filter(|_| store == Store::Codex);
    Some(LoginTokens {
        access,
        refresh: token(refresh),
        expires_at: expires_at.unwrap_or(u64::MAX),
        account: account.and_then(|id| id.parse().ok()),
    })
}

/// The `exp` of a JSON Web Token. The signature is the provider's to check.
fn expiry_in(token: &str) -> Option<u64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_u64()
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
