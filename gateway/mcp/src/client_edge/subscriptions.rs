//! Both eras' ways of asking for change notifications.

use std::collections::HashMap;

use super::audience::Listener;
use super::caller::gone;
use super::{Caller, Session};
use crate::{ListKind, Object, Reply, RpcError, meta};

const MAX_WATCHES: usize = 256;

fn too_many() -> RpcError {
    RpcError::invalid_params(format!("at most {MAX_WATCHES} resources can be subscribed to at once"))
}

fn uri_of(caller: &Caller) -> Result<String, RpcError> {
    caller.request.params.string("uri").ok_or_else(|| RpcError::invalid_params("`uri` must be a string"))
}

pub(super) async fn subscribe(session: &Session, caller: &Caller) -> Reply {
    let uri = uri_of(caller)?;
    let watch = caller.endpoint.service.watch(&uri, caller).await?;
    let added = session.update_listener(|listener| {
        (listener.watches.len() < MAX_WATCHES).then(|| listener.watches.insert(uri, watch))
    });
    added.flatten().map(|_| Object::new()).ok_or_else(too_many)
}

pub(super) fn unsubscribe(session: &Session, caller: &Caller) -> Reply {
    let uri = uri_of(caller)?;
    session.update_listener(|listener| listener.watches.remove(&uri));
    Ok(Object::new())
}

/// Serves `subscriptions/listen` until the session winds down. The acknowledgement leaves out the
/// resources that were refused.
pub(super) async fn listen(session: &Session, caller: &Caller) -> Reply {
    let filter = caller.request.params.object("notifications");
    let filter = filter.ok_or_else(|| RpcError::invalid_params("`notifications` must be an object"))?;
    let lists: Vec<_> =
        ListKind::ALL.into_iter().filter(|kind| filter.read(kind.filter_key()) == Some(true)).collect();
    let mut uris: Vec<String> = filter.read("resourceSubscriptions").unwrap_or_default();
    if uris.len() > MAX_WATCHES {
        return Err(too_many());
    }
    let mut watches = HashMap::new();
    for uri in &uris {
        if let Ok(watch) = caller.endpoint.service.watch(uri, caller).await {
            watches.insert(uri.clone(), watch);
        }
    }
    uris.retain(|uri| watches.contains_key(uri));

    let mut agreed = lists.iter().fold(Object::new(), |agreed, kind| agreed.with(kind.filter_key(), &true));
    if !uris.is_empty() {
        agreed.set("resourceSubscriptions", &uris);
    }
    let (id, outbox) = caller.with_leg(|leg| (leg.id.clone(), leg.outbox.clone())).ok_or_else(gone)?;
    let listener = Listener { outbox, tag: Some(id.clone()), lists, watches, log_level: None };
    listener.notify("notifications/subscriptions/acknowledged", Object::new().with("notifications", &agreed));
    let _seat = caller.endpoint.audience.join(listener);
    session.winding_down().await;
    Ok(Object::new().with("_meta", &Object::new().with(meta::SUBSCRIPTION_ID, &id)))
}
