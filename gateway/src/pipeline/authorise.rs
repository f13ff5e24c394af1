//! Everything between a routed request and leave to send it.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;

use ic_mcp::Object;
use ic_mcp::client_edge::Caller;
use ic_policy::{Arguments, Decision, Judgement, ResolvedValue, SystemResolver, Verdict};
use serde_json::value::RawValue;

use super::record::{Authorised, Record};
use super::stop::Stop;
use super::{Pipeline, Schema, escalate};
use crate::confine::Permit;
use crate::servers::{Instance, Server, Widening};

/// A request as the policy sees it.
pub(super) struct Subject<'a> {
    pub(super) server: &'a Arc<Server>,
    pub(super) method: &'a str,
    /// The tool, prompt or resource, as its server knows it.
    pub(super) name: &'a str,
    pub(super) arguments: Option<&'a RawValue>,
    pub(super) caller: &'a Caller,
}

/// A request that may go, and where.
pub(super) struct Cleared<'a> {
    pub(super) call: Authorised<'a>,
    pub(super) instance: Arc<Instance>,
    pub(super) schema: Option<Arc<Schema>>,
    pub(super) values: Vec<ResolvedValue>,
    pub(super) sets_working_dir: Option<PathBuf>,
    pub(super) _permit: Option<Permit>,
}

impl Pipeline {
    pub(super) async fn authorise<'a>(
        &self,
        subject: &Subject<'a>,
        mut params: Object<'a>,
        record: &mut Record<'_>,
    ) -> Result<Cleared<'a>, Stop> {
        let server = subject.server;
        record.routed(&server.config.name, subject.name);
        // Waiting comes first, so that paths are resolved as late as they can be.
        let instance = subject.instance().await;
        let arguments = subject.parse_arguments()?;
        let schema = subject.validate(&arguments).await?;
        let mut judgement = subject.judge(&arguments, record).await?;
        let mut instance = instance?;

        let limit = self.roster.gateway.loaded().settings.circuit_breaker.filter(|_| schema.is_some());
        let repeat = limit
            .map(|limit| self.breaker.repeat(limit, (&server.config.name, subject.name, arguments.value())));
        if judgement.verdict.decision == Decision::Escalate {
            // Nobody is asked about a call that the breaker or a placeholder would then stop.
            repeat.as_ref().map(|repeat| repeat.check()).transpose()?;
            self.origins.restore(subject, subject.arguments, &judgement.values)?;
            (judgement, instance) =
                Box::pin(escalate::seek_approval(subject, &self.origins, &arguments, judgement, record))
                    .await?;
            // The tool may have changed during the wait, and so be withheld.
            Box::pin(subject.validate(&arguments)).await?;
        }
        repeat.map(|repeat| repeat.count()).transpose()?;

        if let Some(rewritten) = judgement.arguments {
            params.set_raw("arguments", Cow::Owned(rewritten));
        }
        // The record keeps its own copy of the arguments, which still has the placeholders.
        if let Some(restored) = self.origins.restore(subject, params.get("arguments"), &judgement.values)? {
            params.set_raw("arguments", Cow::Owned(restored));
        }
        if let Some(uri) = judgement.uri.filter(|_| params.get("uri").is_some()) {
            params.set("uri", &uri);
        }
        let call = record.intend(subject.method, params, instance.is_sandboxed())?;
        Ok(Cleared {
            call,
            _permit: instance.permit(&judgement.values),
            instance,
            schema,
            values: judgement.values,
            sets_working_dir: judgement.sets_working_dir,
        })
    }
}

impl<'a> Subject<'a> {
    pub(super) fn new(
        server: &'a Arc<Server>,
        method: &'a str,
        name: &'a str,
        arguments: Option<&'a RawValue>,
        caller: &'a Caller,
    ) -> Self {
        Self { server, method, name, arguments, caller }
    }

    pub(super) fn parse_arguments(&self) -> Result<Arc<Arguments>, Stop> {
        Arguments::parse(self.arguments)
            .map(Arc::new)
            .map_err(|error| invalid(format!("Invalid arguments: {error}")))
    }

    /// Resolves and decides, afresh each time. A deny is the error.
    pub(super) async fn judge(
        &self,
        arguments: &Arc<Arguments>,
        record: &mut Record<'_>,
    ) -> Result<Judgement, Stop> {
        let offer = self.server.offer();
        let rules = offer.rules_for(self.server, self.name);
        record.hinted(self.method == "tools/call" && offer.is_hinted_read_only(self.name));
        let working_dir = self.server.working_dir.lock().clone();
        let may_block = rules.may_block(self.name);
        let arguments = arguments.clone();
        let decide = move |method: &str, name: &str| {
            let request = ic_policy::Request {
                method,
                name,
                arguments: &arguments,
                working_dir: working_dir.as_deref(),
            };
            rules.judge(&request, &SystemResolver)
        };
        let judgement = if may_block {
            let (method, name) = (self.method.to_owned(), self.name.to_owned());
            let decided = tokio::task::spawn_blocking(move || decide(&method, &name)).await;
            decided.map_err(|error| {
                Stop::refused("decision-failed", format!("DENIED: {error} (rule: decision-failed)"))
            })?
        } else {
            decide(self.method, self.name)
        };
        record.judged(&judgement);
        match judgement.verdict.decision {
            Decision::Deny => Err(self.denial(&judgement.verdict)),
            _ => Ok(judgement),
        }
    }

    async fn instance(&self) -> Result<Arc<Instance>, Stop> {
        let unavailable =
            |reason| format!("Error: the server `{}` is not running: {reason}", self.server.config.name);
        self.server.instance().await.map_err(|reason| Stop::Failed(unavailable(reason)))
    }

    /// The standing instance if it can reach what was approved, else one for this call alone.
    pub(super) async fn instance_for_approved(&self, judgement: &Judgement) -> Result<Arc<Instance>, Stop> {
        let standing = self.instance().await?;
        let Some(widening) = self.widening(&standing, judgement)? else { return Ok(standing) };
        let failed = |reason: String| {
            let reason = self.server.gateway().sanitise(&reason);
            Stop::Failed(format!(
                "Error: the call was approved, but the server could not be started for it: {reason}"
            ))
        };
        widening.start(self.server, &standing).await.map_err(failed)
    }

    pub(super) fn widening(
        &self,
        standing: &Instance,
        judgement: &Judgement,
    ) -> Result<Option<Widening>, Stop> {
        Widening::needed(self.server, standing, &judgement.values)
            .map_err(|reason| Stop::refused("cannot-widen", format!("DENIED: {reason} (rule: cannot-widen)")))
    }

    /// Checks a tool's arguments against its live schema, and returns that.
    async fn validate(&self, arguments: &Arc<Arguments>) -> Result<Option<Arc<Schema>>, Stop> {
        if self.method != "tools/call" {
            return Ok(None);
        }
        if self.server.may_differ_from_lock() && !Box::pin(self.server.catch_up_with_tools()).await {
            let text = format!(
                "DENIED: the tools of `{}` have changed, and could not be listed and compared with the lock \
                 file (rule: tool-withheld)",
                self.server.config.name
            );
            return Err(Stop::refused("tool-withheld", text));
        }
        if self.server.offer().withholds(self.name) {
            return Err(Stop::withheld(&self.full_name()));
        }
        let schema = self.server.offer().schema(self.name).cloned();
        let schema = schema
            .ok_or_else(|| Stop::refused("unknown-tool", format!("Unknown tool: {}", self.full_name())))?;
        schema.check(arguments).await.map_err(invalid)?;
        Ok(Some(schema))
    }

    fn denial(&self, Verdict { rule, reason, .. }: &Verdict) -> Stop {
        match &**rule {
            "structural-unknown-tool" => Stop::refused(
                "missing-annotation",
                format!("Missing annotation for tool: {}. {reason}", self.full_name()),
            ),
            "git-path-enrichment-failed" => Stop::by_verdict(format!("Error: {reason} (rule: {rule})")),
            _ => Stop::by_verdict(format!("DENIED: {reason} (rule: {rule})")),
        }
    }

    fn full_name(&self) -> String {
        format!("{}__{}", self.server.config.name, self.name)
    }
}

fn invalid(text: String) -> Stop {
    Stop::refused("invalid-arguments", text)
}
