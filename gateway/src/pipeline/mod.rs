//! The road of every call: route, validate, resolve, decide, approve, record, relay, scrub, record.

mod alias;
mod authorise;
mod breaker;
mod escalate;
mod files;
mod in_client;
mod inquiry;
mod preview;
mod questions;
mod record;
mod relay;
mod rename;
mod restore;
mod schema;
mod scrub;
mod stop;
mod tasks;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use authorise::Subject;
use ic_mcp::client_edge::{Caller, Watch};
use ic_mcp::{ListKind, Object, Reply, RpcError};
pub(crate) use record::Authorised;
use record::Record;
use rename::Message;
pub(crate) use schema::Schema;
use serde_json::json;
use stop::{Outcome, Stop};

use crate::confine;
use crate::roster::Roster;
use crate::servers::{Server, State};

pub(crate) struct Pipeline {
    pub(crate) roster: Arc<Roster>,
    breaker: breaker::Breaker,
    tasks: tasks::Tasks,
    origins: restore::Origins,
}

impl Pipeline {
    pub(crate) fn new(roster: Arc<Roster>) -> Self {
        Self {
            roster,
            breaker: breaker::Breaker::default(),
            tasks: tasks::Tasks::default(),
            origins: restore::Origins::default(),
        }
    }

    /// A refusal is a result, so that the model reads it.
    pub(crate) async fn call_tool(&self, params: &Object<'_>, caller: &Caller) -> Reply {
        self.call_by_name(ListKind::Tools, "tools/call", params, caller).await.or_else(Stop::into_tool_result)
    }

    pub(crate) async fn get_prompt(&self, params: &Object<'_>, caller: &Caller) -> Reply {
        Ok(self.call_by_name(ListKind::Prompts, "prompts/get", params, caller).await?)
    }

    pub(crate) async fn read_resource(&self, params: &Object<'_>, caller: &Caller) -> Reply {
        let uri = required(params, "uri")?;
        let mut record = Record::open(&self.roster, "resources/read", &uri, None);
        let outcome = async {
            let server = self.resource_owner(&uri).await?;
            self.mediate(
                Subject::new(&server, "resources/read", &uri, None, caller),
                params.borrowed(),
                &mut record,
            )
            .await
        };
        let outcome = outcome.await;
        Ok(record.close(outcome)?)
    }

    pub(crate) async fn watch_resource(&self, uri: &str, caller: &Caller) -> Result<Watch, RpcError> {
        const METHOD: &str = "resources/subscribe";
        let mut record = Record::open(&self.roster, METHOD, uri, None);
        let outcome = async {
            let server = self.resource_owner(uri).await?;
            let subject = Subject::new(&server, METHOD, uri, None, caller);
            let cleared = self.authorise(&subject, Object::new().with("uri", uri), &mut record).await?;
            Ok(server.watch(&cleared.call).await)
        };
        let outcome: Result<Watch, Stop> = outcome.await;
        record.end(outcome.as_ref().map(|_| None));
        Ok(outcome?)
    }

    pub(crate) async fn complete(&self, params: &Object<'_>, caller: &Caller) -> Reply {
        const METHOD: &str = "completion/complete";
        let mut reference =
            params.object("ref").ok_or_else(|| RpcError::invalid_params("`ref` must be an object"))?;
        let (server, name) = if reference.string("type").as_deref() == Some("ref/prompt") {
            let shown = required(&reference, "name")?;
            let route = self.roster.find(|catalog| catalog.route(ListKind::Prompts, &shown)).await;
            let route = route.ok_or_else(|| self.unknown(ListKind::Prompts, &shown))?;
            reference.set("name", &*route.name);
            (route.server, route.name.to_string())
        } else {
            let uri = required(&reference, "uri")?;
            (self.resource_owner(&uri).await?, uri)
        };
        if matches!(server.state(), State::Ready(instance) if !instance.greeting.offers_completions()) {
            return Ok(Object::new().with("completion", &json!({"values": []})));
        }
        let argument = params.get("argument");
        let mut record = Record::open(&self.roster, METHOD, &name, argument);
        let subject = Subject::new(&server, METHOD, &name, argument, caller);
        let outcome = self.mediate(subject, params.borrowed().with("ref", &reference), &mut record).await;
        Ok(record.close(outcome)?)
    }

    async fn call_by_name(
        &self,
        kind: ListKind,
        method: &str,
        params: &Object<'_>,
        caller: &Caller,
    ) -> Outcome {
        let shown = required(params, "name").map_err(Stop::Protocol)?;
        let arguments = params.get("arguments").filter(|arguments| arguments.get() != "null");
        let mut record = Record::open(&self.roster, method, &shown, arguments);
        let outcome = match self.roster.find(|catalog| catalog.route(kind, &shown)).await {
            Some(route) => {
                let subject = Subject::new(&route.server, method, &route.name, arguments, caller);
                self.mediate(subject, params.borrowed().with("name", &*route.name), &mut record).await
            }
            None => Err(self.unknown(kind, &shown)),
        };
        record.close(outcome)
    }

    async fn mediate(
        &self,
        subject: Subject<'_>,
        mut params: Object<'_>,
        record: &mut Record<'_>,
    ) -> Outcome {
        // Legacy tasks are not offered, so a call must not start one.
        params.remove("task");
        if let Some(volunteered) = params.object("inputResponses") {
            restore::check_answers(&volunteered)?;
            let kept = questions::without_roots(volunteered);
            params.set_raw("inputResponses", Cow::Owned(kept));
        }
        let translated = params.get("arguments").and_then(|_| alias::translated(&subject));
        if let Some(arguments) = &translated {
            params.set_raw("arguments", Cow::Owned(arguments.clone()));
        }
        let subject = Subject { arguments: translated.as_deref().or(subject.arguments), ..subject };
        let cleared = self.authorise(&subject, params, record).await;
        let cleared = cleared.map_err(|stop| scrub::refusal(subject.server, stop))?;
        let (sandbox, sent_at) = (cleared.instance.sandbox(), Instant::now());
        let _lease = sandbox.and_then(|sandbox| sandbox.egress.lease(&cleared.values));
        let mut outcome = self.relay(&subject, &cleared).await;
        if let Some(sandbox) = sandbox {
            stop::preface_error(&mut outcome, |error| {
                confine::explain(subject.server, sandbox, &cleared.values, sent_at, error)
            });
        }
        if let (Some(folder), Ok(result)) = (cleared.sets_working_dir, &outcome)
            && !stop::is_error(result)
        {
            *subject.server.working_dir.lock() = Some(folder);
        }
        let message = if subject.method == "resources/read" {
            Message::Resource
        } else {
            Message::Other(&cleared.values)
        };
        if scrub::outcome(subject.server, &message, &mut outcome) && subject.server.is_local() {
            self.origins.remember(self.roster.gateway.audit.redactor(), &cleared.values);
        }
        outcome
    }

    async fn resource_owner(&self, uri: &str) -> Result<Arc<Server>, Stop> {
        let listed = self.roster.find(|catalog| catalog.owner_of(uri)).await;
        listed.or_else(|| self.roster.catalog().likely_owner_of(uri)).ok_or_else(|| Stop::Unknown {
            rule: "unknown-resource",
            error: RpcError::new(RpcError::RESOURCE_NOT_FOUND, "Resource not found")
                .with_data(&json!({"uri": uri})),
        })
    }

    fn unknown(&self, kind: ListKind, shown: &str) -> Stop {
        let down = self.roster.servers().into_iter().find_map(|server| match server.state() {
            State::Failed(reason) if shown.starts_with(&format!("{}__", server.config.name)) => {
                Some(format!(". The server `{}` is not running: {reason}", server.config.name))
            }
            _ => None,
        });
        let detail = format!("{shown:.200}{}", down.unwrap_or_default());
        match kind {
            ListKind::Tools if self.roster.withholds(shown) => Stop::withheld(shown),
            ListKind::Tools => Stop::refused("unknown-tool", format!("Unknown tool: {detail}")),
            _ => Stop::Unknown {
                rule: "unknown-prompt",
                error: RpcError::invalid_params(format!("Unknown prompt: {detail}")),
            },
        }
    }
}

fn required(params: &Object, key: &str) -> Result<String, RpcError> {
    params.string(key).ok_or_else(|| RpcError::invalid_params(format!("`{key}` must be a string")))
}
