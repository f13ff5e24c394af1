//! Tries a policy on the real engine: each scenario is decided, and each invariant is proved or refuted.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ic_base::{Document, Format, Problem};
use ic_model::text::{clipped, shown};
use ic_policy::analysis::{self, Example, Fault, Finding, Invariant, Scope};
use ic_policy::scenario::{IronCurtainScenario, Scenario};
use ic_policy::{
    Context, Decision, Policy, PolicySource, ServerFacts, ServerPolicy, SystemResolver, ToolFacts,
};
use serde_json::{Value, json};

use crate::artefacts::{self, AnnotatedTool, Artefacts};
use crate::error::Result;
use crate::{Constitution, invariants, scenarios};

const MAX_REPORTED: usize = 10;

/// Where policies are tried, and the operator's own checks. No model can change any of it.
pub struct Bench {
    /// Protects the policy's folder and `scratch`, so that a policy means the same in either.
    pub context: Context,
    pub servers: Vec<ServerFacts>,
    pub scratch: PathBuf,
    pub invariants: Vec<Document>,
    pub scenarios: Vec<Document>,
}

#[derive(Default)]
pub(crate) struct Failure {
    pub server: String,
    /// The scenario or invariant.
    check: String,
    detail: String,
    /// A model wrote the scenario.
    pub is_generated: bool,
}

impl Failure {
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        (&self.server, &self.check) == (&other.server, &other.check)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", shown(&self.check), shown(&self.detail))
    }
}

pub(crate) fn report(lead: &str, failures: &[Failure]) -> String {
    let lines: String = failures.iter().take(MAX_REPORTED).map(|failure| format!("\n  {failure}")).collect();
    match failures.len().saturating_sub(MAX_REPORTED) {
        0 => format!("{lead}:{lines}"),
        more => format!("{lead}:{lines}\n  and {more} more"),
    }
}

impl Bench {
    /// Finds a fault in the operator's files before anything is spent.
    pub fn check_files(&self) -> Result<(), Problem> {
        let policy = self.built_in()?;
        self.invariants
            .iter()
            .try_for_each(|it| Invariant::read_all(it, &policy, &SystemResolver).map(drop))?;
        self.scenarios.iter().try_for_each(|it| Scenario::read_all(it, &self.context.workspace).map(drop))
    }

    /// A server that the config does not name counts as a local one.
    pub(crate) fn facts(&self, server: &str) -> ServerFacts {
        let configured = self.servers.iter().find(|facts| facts.name == server).cloned();
        configured.unwrap_or_else(|| ServerFacts { name: server.into(), local: true, ..Default::default() })
    }

    /// What is in force where nothing has been compiled.
    pub(crate) fn built_in(&self) -> Result<Arc<Policy>, Problem> {
        Policy::load(&PolicySource::parse("default"), &self.context, &SystemResolver).map(Arc::new)
    }

    pub(crate) fn load_folder(&self, folder: &Path, fallback: &Path) -> Result<Arc<Policy>, Problem> {
        let source = PolicySource::parse(folder).with_fallback(fallback);
        Policy::load(&source, &self.context, &SystemResolver).map(Arc::new)
    }

    /// Writes the files and loads them, so that what is tried is what a gateway would load.
    pub(crate) fn load(&self, policy: &Artefacts) -> Result<Result<Arc<Policy>, Failure>> {
        let failed = |error| Problem::cannot_write(&self.scratch, &error);
        let folder = tempfile::tempdir_in(&self.scratch).map_err(failed)?;
        for (name, content) in [
            (artefacts::ANNOTATIONS, json!(policy.annotations)),
            (artefacts::RULES, json!(policy.rules)),
            (artefacts::LISTS, json!(policy.lists)),
        ] {
            std::fs::write(folder.path().join(name), content.to_string()).map_err(failed)?;
        }
        Ok(self.load_folder(folder.path(), folder.path()).map_err(|Problem { cause, fix, .. }| Failure {
            check: "the policy does not load".into(),
            detail: format!("{cause}; {fix}"),
            ..Failure::default()
        }))
    }

    pub(crate) fn bind(&self, policy: &Arc<Policy>, of: &Artefacts, server: &str) -> ServerPolicy {
        policy.bind(&self.facts(server), tools(of, server).as_deref())
    }

    pub(crate) fn scope(&self, of: &Artefacts) -> Scope {
        let configured = self.servers.iter().map(|facts| &facts.name);
        let names: indexmap::IndexSet<_> = of.annotations.servers.keys().chain(configured).collect();
        let server = |name: &String| analysis::Server { facts: self.facts(name), tools: tools(of, name) };
        Scope { servers: names.into_iter().map(server).collect(), only: Vec::new() }
    }

    /// Unlike `policy test`, this accepts a file with none.
    pub(crate) fn read_scenarios(&self, document: &Document) -> Result<Vec<Scenario>, Problem> {
        match document.value()["scenarios"].as_array() {
            Some(none) if none.is_empty() => Ok(Vec::new()),
            _ => Scenario::read_all(document, &self.context.workspace),
        }
    }

    /// Every check that fails. `policy` is the result of loading the files in `of`.
    pub(crate) fn failures(
        &self,
        policy: &Arc<Policy>,
        of: &Artefacts,
        constitution: &Constitution,
        only: Option<&str>,
    ) -> Result<Vec<Failure>> {
        let rules = of.rules.as_ref().map_or(&[][..], |file| &file.rules);
        let built_in = invariants::built_in(&constitution.named_folders(), rules, &self.context.user_home);
        let mut invariants = Vec::new();
        for file in [&document("the built-in invariants", &built_in)?].into_iter().chain(&self.invariants) {
            invariants.extend(Invariant::read_all(file, policy, &SystemResolver)?);
        }
        let servers = of.annotations.servers.keys().filter(|server| only.is_none_or(|only| only == *server));
        let mut failures = Vec::new();
        for server in servers {
            failures.extend(self.broken_invariants(policy, &invariants, of, server));
            failures.extend(self.stray_grants(policy, of, constitution, server));
        }

        let stored = &of.scenarios.scenarios;
        let read = self.read_scenarios(&document(artefacts::SCENARIOS, &json!({"scenarios": stored}))?)?;
        let mut all: Vec<_> = read.into_iter().zip(stored.iter().map(scenarios::is_generated)).collect();
        for file in &self.scenarios {
            all.extend(self.read_scenarios(file)?.into_iter().map(|scenario| (scenario, false)));
        }
        let mut bound = HashMap::new();
        for (scenario, is_generated) in
            all.into_iter().filter(|(it, _)| only.is_none_or(|only| only == it.call.server))
        {
            let Scenario { name, call, expect, .. } = &scenario;
            let rules =
                bound.entry(call.server.clone()).or_insert_with(|| self.bind(policy, of, &call.server));
            let verdict = scenario.decide(rules, &SystemResolver);
            if !scenario.accepts(&verdict) {
                let (got, rule, text) = (verdict.decision, verdict.rule, clipped(&call.to_string(), 300));
                let detail = format!("{text} should get {expect}, and gets {got} from `{rule}`");
                failures.push(Failure {
                    server: call.server.clone(),
                    check: format!("scenario `{name}`"),
                    detail,
                    is_generated,
                });
            }
        }
        Ok(failures)
    }

    /// An allow rule opens its folder in the server's sandbox even if earlier rules leave it no call to decide.
    fn stray_grants(
        &self,
        policy: &Arc<Policy>,
        of: &Artefacts,
        constitution: &Constitution,
        server: &str,
    ) -> Vec<Failure> {
        let named = constitution.named_folders();
        let is_open = |path: &Path| {
            path.starts_with(policy.workspace())
                || invariants::is_granted(path, &named, &self.context.user_home)
        };
        let grants = self.bind(policy, of, server).grants().into_iter();
        let failure = |path: &Path| Failure {
            server: server.to_owned(),
            check: format!("invariant `{}`", invariants::NO_CHANGES_ELSEWHERE),
            detail: format!(
                "an allow rule would let the server itself write in {}; remove it",
                path.display()
            ),
            is_generated: false,
        };
        grants.filter(|it| it.write && !is_open(&it.path)).map(|it| failure(&it.path)).collect()
    }

    /// An invariant that is not proved counts as broken.
    fn broken_invariants(
        &self,
        policy: &Arc<Policy>,
        invariants: &[Invariant],
        of: &Artefacts,
        server: &str,
    ) -> Vec<Failure> {
        let scope = Scope { only: vec![server.to_owned()], ..self.scope(of) };
        let failure = |Finding { fault, name, message, examples, .. }| {
            let example = examples.first().map(|Example { call, verdict, .. }| {
                let call = clipped(&call.to_string(), 300);
                format!("{call} gets {} from `{}`; ", verdict.decision, verdict.rule)
            });
            matches!(fault, Fault::BrokenInvariant | Fault::Undecided).then_some(Failure {
                server: server.to_owned(),
                check: format!("invariant `{}`", name?),
                detail: example.unwrap_or_default() + &message,
                is_generated: false,
            })
        };
        let within = |scope: &Scope| -> Vec<_> {
            analysis::check(policy, invariants, scope, &SystemResolver)
                .into_iter()
                .filter_map(failure)
                .collect()
        };
        let failures = within(&scope);
        if failures.is_empty() { within(&with_hints(&scope)) } else { failures }
    }
}

/// The annotations do not record `readOnlyHint`, with which a path that inference finds may count only as read.
pub(crate) fn with_hints(scope: &Scope) -> Scope {
    let mut scope = scope.clone();
    let tools = scope.servers.iter_mut().flat_map(|server| server.tools.iter_mut().flatten());
    tools.for_each(|tool| tool.read_only_hint = true);
    scope
}

/// Whether the engine contradicts the scenario whatever the rules say.
pub(crate) fn is_beyond_rules(written: &IronCurtainScenario, rules: &ServerPolicy) -> bool {
    let Some(scenario) = written.to_scenario() else { return false };
    let verdict = scenario.decide(rules, &SystemResolver);
    // A rule can turn a structural escalation into a deny, and nothing else.
    let is_settled = verdict.decision != Decision::Escalate || scenario.expect.accepts(Decision::Allow);
    let is_beyond = verdict.rule.starts_with("structural-") && is_settled && !scenario.accepts(&verdict);
    if is_beyond {
        let (name, Scenario { expect, .. }) = (shown(&scenario.name), &scenario);
        let (got, rule) = (verdict.decision, verdict.rule);
        tracing::warn!(
            "the scenario `{name}` is set aside: it expects {expect}, but `{rule}` gives {got} under any rules"
        );
    }
    is_beyond
}

/// The tools as they were listed. An entry written by hand may lack its schema, and then none is known.
fn tools(of: &Artefacts, server: &str) -> Option<Vec<ToolFacts>> {
    let tools = &of.annotations.servers.get(server)?.tools;
    tools
        .iter()
        .all(|tool| !tool.input_schema.is_null())
        .then(|| tools.iter().map(AnnotatedTool::facts).collect())
}

fn document(name: &str, content: &Value) -> Result<Document, Problem> {
    Document::parse(name, &content.to_string(), Format::Json)
}
