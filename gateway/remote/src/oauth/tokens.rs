//! The bearer token of a running gateway. It is read for each request, so signing in or out takes effect at once.

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::HeaderValue;
use oauth2::basic::{BasicClient, BasicErrorResponseType};
use oauth2::{AuthType, ClientId, ClientSecret, RefreshToken, RequestTokenError, TokenUrl};
use parking_lot::Mutex;
use rmcp::transport::auth::WWWAuthenticateParams;

use super::challenge::challenge_in;
use super::fetch::Fetcher;
use super::store::{Grant, IssuedTokens, TokenStore};
use crate::context::Remote;
use crate::http::Response;
use crate::{Context, Error, Witness};

pub(crate) struct BearerSource {
    /// What a person types to sign in.
    command: String,
    store: TokenStore,
    fetcher: Fetcher,
    witness: Arc<dyn Witness>,
    /// The last access token that the witness was told of.
    reported: Mutex<String>,
}

impl BearerSource {
    pub(crate) fn new(remote: &Remote, context: &Context, witness: Arc<dyn Witness>) -> Self {
        Self {
            command: format!("ic-gateway login {}", shlex::try_quote(remote.name).unwrap_or_default()),
            store: TokenStore::new(&context.token_folder, remote.url),
            fetcher: Fetcher { server: remote.url.clone(), dialer: context.dialer.clone() },
            witness,
            reported: Mutex::default(),
        }
    }

    /// The `Authorization` header, if someone has signed in.
    pub(crate) async fn current(self: &Arc<Self>) -> Result<Option<HeaderValue>, Error> {
        let Some(grant) = self.store.read()?.grant else { return Ok(None) };
        match self.bearer(&grant) {
            // If the refresh fails the old token may still do. If it does not, `replace` says why.
            Some(due) if grant.tokens.as_ref().is_some_and(IssuedTokens::is_due) => {
                Ok(self.replace(due.clone()).await.unwrap_or(Some(due)))
            }
            token => Ok(token),
        }
    }

    /// A header to use in place of `stale`; `None` if only signing in can give one.
    pub(crate) async fn replace(self: &Arc<Self>, stale: HeaderValue) -> Result<Option<HeaderValue>, Error> {
        // A refresh token may work only once, so the exchange has to outlive a caller that gives up.
        let tokens = self.clone();
        tokio::spawn(async move { tokens.refresh_once(&stale).await }).await.map_err(Error::new)?
    }

    /// Turns a demand for a token, or for more scope, into advice.
    pub(crate) async fn check(&self, response: &Response) -> Result<(), Error> {
        let command = &self.command;
        let challenge = || challenge_in(response);
        let lacks_scope =
            |text: String| WWWAuthenticateParams::parse(&text, &self.fetcher.server).is_insufficient_scope();
        let advice = match response.status() {
            StatusCode::UNAUTHORIZED => {
                format!("the server wants you to sign in (HTTP 401); run `{command}`")
            }
            StatusCode::FORBIDDEN if challenge().is_some_and(lacks_scope) => {
                format!(
                    "the server wants a scope that was not granted (HTTP 403); run `{command}` to grant it"
                )
            }
            _ => return Ok(()),
        };
        // Without the note, signing in still works for most servers.
        let _ = self.note(challenge()).await;
        Err(Error(advice))
    }

    async fn note(&self, challenge: Option<String>) -> Result<(), Error> {
        let lock = self.store.lock().await?;
        let mut record = self.store.read()?;
        if record.challenge == challenge {
            return Ok(());
        }
        record.challenge = challenge;
        lock.write(&record).await
    }

    async fn refresh_once(&self, stale: &HeaderValue) -> Result<Option<HeaderValue>, Error> {
        let lock = self.store.lock().await?;
        let mut record = self.store.read()?;
        let Some(grant) = &mut record.grant else { return Ok(None) };
        let stored = self.bearer(grant);
        if stored.as_ref() != Some(stale) {
            return Ok(stored);
        }
        let Some(refresh_token) = grant.tokens.take().and_then(|tokens| tokens.refresh_token) else {
            return Ok(None);
        };
        grant.tokens = self.exchange(grant, refresh_token).await?;
        let fresh = self.bearer(grant);
        lock.write(&record).await.map(|()| fresh)
    }

    /// `None` if the issuer has withdrawn the grant.
    async fn exchange(&self, grant: &Grant, refresh_token: String) -> Result<Option<IssuedTokens>, Error> {
        let endpoint = TokenUrl::new(grant.token_endpoint.clone()).map_err(Error::new)?;
        self.witness.refresh(endpoint.url()).await.map_err(Error::new)?;
        let mut client = BasicClient::new(ClientId::new(grant.client_id.clone()))
            .set_token_uri(endpoint)
            .set_auth_type(if grant.secret_in_body { AuthType::RequestBody } else { AuthType::BasicAuth });
        if let Some(secret) = &grant.client_secret {
            client = client.set_client_secret(ClientSecret::new(secret.clone()));
        }
        let token = RefreshToken::new(refresh_token.clone());
        let request = client.exchange_refresh_token(&token).add_extra_param("resource", &grant.resource);
        let cause = match request.request_async(&self.fetcher).await {
            Ok(response) => {
                let mut issued = IssuedTokens::new(&response);
                issued.refresh_token.get_or_insert(refresh_token);
                return Ok(Some(issued));
            }
            Err(RequestTokenError::ServerResponse(refusal)) => match refusal.error() {
                BasicErrorResponseType::InvalidGrant | BasicErrorResponseType::InvalidClient => {
                    return Ok(None);
                }
                other => format!("the issuer answered `{:.60}`", other.as_ref()),
            },
            Err(RequestTokenError::Request(error)) => error.0,
            Err(_) => "the issuer's answer holds no token".to_owned(),
        };
        Err(Error(format!("the token was not refreshed: {cause}; if this lasts, run `{}`", self.command)))
    }

    fn bearer(&self, grant: &Grant) -> Option<HeaderValue> {
        let IssuedTokens { access_token, refresh_token, .. } = grant.tokens.as_ref()?;
        let mut reported = self.reported.lock();
        if *reported != *access_token {
            let secrets = [Some(access_token), refresh_token.as_ref(), grant.client_secret.as_ref()];
            secrets.into_iter().flatten().for_each(|secret| self.witness.secret(secret));
            reported.clone_from(access_token);
        }
        let mut header = HeaderValue::try_from(format!("Bearer {access_token}")).ok()?;
        header.set_sensitive(true);
        Some(header)
    }
}
