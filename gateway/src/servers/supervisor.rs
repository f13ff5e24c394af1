//! Keeps one server running and its lists current, and restarts it with backoff.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use ic_mcp::server_edge::Failure;
use ic_mcp::{ListKind, Object, Revision, raw};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::instance::StartError;
use super::{Instance, Offer, Server, State, remote, roots};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that ran this long has recovered, and its backoff starts afresh.
const HEALTHY_RUN: Duration = Duration::from_secs(30);
/// Calls wait out a backoff up to this long. During a longer one they fail at once.
const BRIEF_BACKOFF: Duration = Duration::from_secs(1);
/// The least time between two readings of a server's lists.
const REFRESH_PAUSE: Duration = Duration::from_millis(50);

pub(super) async fn supervise(server: Arc<Server>) {
    let mut state = server.state.subscribe();
    tokio::select! {
        biased;
        _ = state.wait_for(|state| matches!(state, State::Stopped)) => server.record("stopped", json!({})),
        _ = keep_running(&server) => {}
    }
}

async fn keep_running(server: &Arc<Server>) {
    let mut revision = server.config.protocol.as_deref().and_then(Revision::parse);
    let (mut backoff, mut last_reason) = (FIRST_BACKOFF, String::new());
    loop {
        let began = Instant::now();
        let mut started = Instance::start(server, revision, &[]).await;
        if let Err(StartError::ExitedOnProbe(_)) = started {
            started = Instance::start(server, Some(Revision::LAST_LEGACY), &[]).await;
        }
        let reason = match started {
            Ok(instance) => {
                // A remote server may be upgraded between connections, and costs little to ask again.
                revision = Some(instance.greeting.revision).filter(|_| server.is_local()).or(revision);
                run(server, &instance).await
            }
            Err(error) => error.to_string(),
        };
        let was_ready = server.is_ready();
        if was_ready && began.elapsed() > HEALTHY_RUN {
            backoff = FIRST_BACKOFF;
        }
        let reason = server.gateway().sanitise(&reason);
        if was_ready || reason != last_reason {
            let event = if was_ready { "exited" } else { "failed" };
            server.record(event, json!({"detail": reason}));
            let log = server.gateway().session_log.path().display();
            tracing::warn!(
                "server `{}` {event}: {reason}; it will be started again (see {log})",
                server.config.name
            );
        }
        server.enter(if was_ready && backoff <= BRIEF_BACKOFF {
            State::Starting
        } else {
            State::Failed(reason.clone())
        });
        last_reason = reason;
        sleep(backoff).await;
        backoff = (backoff * 2).min(MAX_BACKOFF);
    }
}

/// Serves from `instance` until it is gone, and says why.
async fn run(server: &Arc<Server>, instance: &Arc<Instance>) -> String {
    let serve = async {
        match timeout(server.start_timeout(), open(server, instance)).await {
            Ok(Ok(())) => follow_lists(server, instance).await,
            Ok(Err(failure)) => format!("its tools cannot be listed: {failure}"),
            Err(_) => format!(
                "it did not list its tools within {} s (limits.startTimeoutSeconds)",
                server.start_timeout().as_secs_f64()
            ),
        }
    };
    tokio::select! {
        biased;
        reason = instance.connection.closed() => reason,
        never = server.subscriptions.maintain(instance) => match never {},
        reason = serve => reason,
    }
}

async fn open(server: &Arc<Server>, instance: &Arc<Instance>) -> Result<(), Failure> {
    let announced = server.listing.borrow().announced;
    read_lists(server, instance, &ListKind::ALL).await?;
    server.note_listing(announced, true);
    let offer = server.offer();
    let config = &server.config;
    for name in config.include_tools.iter().flatten().chain(&config.exclude_tools) {
        if !offer.lists_tool(name) {
            tracing::warn!(
                "server `{}` has no tool {name:?}, which its entry includes or excludes",
                config.name
            );
        }
    }
    roots::wait_until_applied(instance, &offer).await;
    server.record(
        "ready",
        json!({
            "protocolVersion": instance.greeting.revision.as_str(),
            "tools": offer.items(ListKind::Tools).count(),
            "pack": offer.rules.pack(),
            "sandbox": instance.enforced(),
            "allowedDomains": config.sandbox.as_ref().map(|sandbox| &sandbox.allowed_domains),
            "deniedDomains": config.sandbox.as_ref().map(|sandbox| &sandbox.denied_domains),
        }),
    );
    server.enter(State::Ready(instance.clone()));
    Ok(())
}

async fn follow_lists(server: &Arc<Server>, instance: &Instance) -> String {
    loop {
        server.went_stale.notified().await;
        let stale = std::mem::take(&mut *server.stale.lock());
        let announced = server.listing.borrow().announced;
        let read = timeout(server.start_timeout(), read_lists(server, instance, &stale)).await;
        let succeeded = matches!(read, Ok(Ok(())));
        if !succeeded {
            server.log("its changed lists could not be read, so the earlier ones stay");
        }
        if stale.contains(&ListKind::Tools) {
            server.note_listing(announced, succeeded);
        }
        server.settle(&stale);
        sleep(REFRESH_PAUSE).await;
    }
}

/// Only a failure to list tools is an error: many servers declare resources and lack templates.
async fn read_lists(server: &Server, instance: &Instance, kinds: &[ListKind]) -> Result<(), Failure> {
    let read = async |kind: ListKind| match instance.greeting.offers(kind.capability()) {
        true => instance.connection.list(kind).await,
        false => Ok(Vec::new()),
    };
    let lists = join_all(kinds.iter().copied().map(read)).await;
    let own_secrets = server.config.secret_values();
    let mask = |json: &RawValue| server.gateway().audit.redactor().mask_listed(json, &own_secrets);
    let mut offer = Offer::clone(&server.offer());
    for (&kind, list) in kinds.iter().zip(lists) {
        let mut items = match list {
            Err(failure) if kind == ListKind::Tools => return Err(failure),
            Err(failure) => {
                server.log(&format!("{} failed: {failure}", kind.method()));
                continue;
            }
            Ok(items) => items,
        };
        if kind == ListKind::Tools && instance.is_modern() && !server.is_local() {
            items.retain(|(name, tool)| remote::is_callable(server, name, tool));
        }
        for (_, item) in &mut items {
            if let Some(masked) = mask(&raw(&*item)) {
                *item = Object::parse(&masked).unwrap_or_default().into_owned();
            }
        }
        offer = offer.with_list(&server.config, kind, items);
    }
    offer.has_resources = instance.greeting.offers("resources");
    offer.instructions = instance.greeting.instructions.as_ref().and_then(|text| match mask(&raw(text)) {
        Some(masked) => serde_json::from_str(masked.get()).ok(),
        None => Some(text.clone()),
    });
    server.publish(offer);
    Ok(())
}
