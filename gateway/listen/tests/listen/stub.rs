//! A backend whose tools do what the tests need, and listeners in front of it.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use ic_listen::{Backend, Limits, Listeners, Load, Options};
use ic_mcp::client_edge::{Audience, Caller, Endpoint, Service, Watch};
use ic_mcp::wire::Request;
use ic_mcp::{Capabilities, Object, Reply, RpcError, raw};
use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, watch};

use crate::client::{Client, soon};

pub(crate) struct Tools {
    /// Each permit lets one call of `wait` or `report` finish.
    pub(crate) gate: Semaphore,
    waiting: watch::Sender<usize>,
}

impl Tools {
    pub(crate) async fn until_waiting(&self, calls: usize) {
        soon(self.waiting.subscribe().wait_for(|waiting| *waiting == calls)).await.unwrap();
    }

    async fn wait(&self) {
        struct Leave<'a>(&'a Tools);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.waiting.send_modify(|waiting| *waiting -= 1);
            }
        }
        self.waiting.send_modify(|waiting| *waiting += 1);
        let _leave = Leave(self);
        self.gate.acquire().await.unwrap().forget();
    }
}

impl Service for Tools {
    fn greet(&self, _: Capabilities) {}

    fn instructions(&self) -> Option<String> {
        None
    }

    fn handle<'a>(&'a self, request: &'a Request, caller: &'a Caller) -> BoxFuture<'a, Reply> {
        Box::pin(async move {
            let arguments = request.params.object("arguments").unwrap_or_default();
            match &*request
                .params
                .string("name")
                .ok_or_else(|| RpcError::method_not_found(&request.method))?
            {
                "wait" => self.wait().await,
                "report" => {
                    caller.notify("before", &Object::new());
                    self.wait().await;
                    caller.notify("after", &Object::new());
                }
                "ask" => {
                    return caller
                        .ask_one(Request { method: "roots/list".into(), params: Object::new() })
                        .await;
                }
                "fail" => return Err(RpcError::new(arguments.read("code").unwrap(), "as asked")),
                "large" => return Ok(Object::new().with("text", &"x".repeat(32 << 20))),
                _ => {}
            }
            Ok(arguments.into_owned())
        })
    }

    fn watch<'a>(&'a self, _: &'a str, _: &'a Caller) -> BoxFuture<'a, Result<Watch, RpcError>> {
        Box::pin(async { Err(RpcError::invalid_params("there are no resources")) })
    }
}

pub(crate) struct Stub {
    pub(crate) tools: Arc<Tools>,
    pub(crate) audience: Arc<Audience>,
    endpoints: Mutex<HashMap<String, Arc<Endpoint>>>,
}

impl Backend for Stub {
    fn endpoint(&self, principal: &str) -> Arc<Endpoint> {
        let new = || Endpoint::new(self.tools.clone(), self.audience.clone());
        self.endpoints.lock().entry(principal.to_owned()).or_insert_with(new).clone()
    }

    fn input_schema<'a>(&'a self, _: &'a str, _: &'a str) -> BoxFuture<'a, Option<Box<RawValue>>> {
        let schema = json!({"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
        Box::pin(async move { Some(raw(&schema)) })
    }

    fn health(&self) -> Result<(), &'static str> {
        Ok(())
    }

    fn metrics(&self, _: &str, load: Load) -> String {
        json!({"sessions": load.sessions, "connections": load.connections}).to_string()
    }
}

pub(crate) fn unbound(options: Options) -> (Arc<Stub>, Listeners) {
    let tools = Arc::new(Tools { gate: Semaphore::new(0), waiting: watch::Sender::new(0) });
    let stub = Arc::new(Stub { tools, audience: Arc::default(), endpoints: Mutex::default() });
    let listeners = Listeners::new(stub.clone(), options);
    listeners.set_tokens([("ann", "token-a"), ("bob", "token-b")]).unwrap();
    (stub, listeners)
}

/// Listens on loopback, and gives a client with the first token.
pub(crate) async fn start(limits: Limits) -> (Arc<Stub>, Listeners, Client) {
    let (stub, listeners) = unbound(Options { limits, ..Options::default() });
    let url = listeners.bind(&"127.0.0.1:0".parse().unwrap()).await.unwrap();
    (stub, listeners, Client::new(&url))
}
