//! The page's JSON API. Every string that leaves here is safe to show as text.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::{self, DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use ic_approvals::{Answer, Client, ClientError, Grant, Id, Scope, Waiting, view};
use ic_base::text::printable;
use serde::Deserialize;
use serde_json::{Value, json};

use super::feed::Feed;

const MAX_BODY_BYTES: usize = 32 << 10;
const ROUTE: &str = "console";

type Reply = Result<Json<Value>, (StatusCode, String)>;

struct ApiState {
    client: Client,
    feed: Mutex<Feed>,
}

pub(super) fn routes(home: &Path) -> Router {
    Router::new()
        .route("/api/state", post(state))
        .route("/api/requests/{id}", get(request).post(answer))
        .route("/api/grants/{id}/revoke", post(revoke))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(ApiState { client: Client::new(home), feed: Mutex::new(Feed::new(home)) }))
}

#[derive(Deserialize)]
struct Poll {
    /// False while the page is hidden, so that the desktop is notified instead.
    watching: bool,
    /// The number of the last audit entry that the page has.
    after: u64,
}

async fn state(State(app): State<Arc<ApiState>>, Json(poll): Json<Poll>) -> Reply {
    let overview = app.client.refresh(poll.watching).await;
    let logs = overview.gateways.iter().filter_map(|gateway| gateway.audit_log.clone()).collect();
    let read_logs = move || app.feed.lock().unwrap_or_else(PoisonError::into_inner).since(poll.after, logs);
    let (entries, log_problems) = tokio::task::spawn_blocking(read_logs)
        .await
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    let mut state = json!({
        "waiting": overview.waiting.iter().map(summary).collect::<Value>(),
        "grants": overview.grants.iter().map(grant).collect::<Value>(),
        "gateways": serde_json::to_value(overview.gateways).unwrap_or_else(|_| json!([])),
        "problems": overview.problems.into_iter().chain(log_problems).collect::<Value>(),
        "entries": entries,
    });
    make_printable(&mut state);
    Ok(Json(state))
}

async fn request(State(app): State<Arc<ApiState>>, extract::Path(id): extract::Path<Id>) -> Reply {
    let pending = app.client.find(id).await.map_err(refusal)?.pending;
    Ok(Json(json!({
        "id": id,
        "title": view::title(&pending.request),
        "lines": view::details(&pending),
        "scopes": pending.scopes.iter().map(scope).collect::<Value>(),
    })))
}

async fn answer(
    State(app): State<Arc<ApiState>>,
    extract::Path(id): extract::Path<Id>,
    Json(answer): Json<Answer>,
) -> Reply {
    let waiting = app.client.find(id).await.map_err(refusal)?;
    let grant = app.client.answer(&waiting, answer, ROUTE).await.map_err(refusal)?;
    Ok(Json(json!({ "grant": grant })))
}

async fn revoke(State(app): State<Arc<ApiState>>, extract::Path(id): extract::Path<Id>) -> Reply {
    app.client.revoke(id, ROUTE).await.map_err(refusal)?;
    Ok(Json(json!({})))
}

fn refusal(error: ClientError) -> (StatusCode, String) {
    (StatusCode::CONFLICT, printable(&error.to_string()).into_owned())
}

fn summary(waiting: &Waiting) -> Value {
    let pending = &waiting.pending;
    json!({
        "id": pending.id,
        "title": view::title(&pending.request),
        "subject": view::subject(&pending.request),
        "expiresAt": pending.expires_at,
    })
}

fn scope(scope: &Scope) -> Value {
    json!({"reach": scope.reach, "name": view::reach(scope), "lines": view::scope(scope)})
}

fn grant(grant: &Grant) -> Value {
    json!({
        "id": grant.id,
        "title": view::scope_title(&grant.scope),
        "lifetime": view::lifetime(grant.lifetime),
        "scope": scope(&grant.scope),
    })
}

/// The page shows text as text, but a browser would still obey bidi controls and hide invisible characters.
fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(members) => members.values_mut().for_each(make_printable),
        _ => {}
    }
}
