//! One server's part of a policy: rules, lists and scenarios, tried on the engine and repaired until they pass.

use std::cell::RefCell;
use std::collections::HashMap;

use futures_util::future::try_join_all;
use ic_model::text::{hash, shown};
use ic_model::{BadAnswer, Question};
use ic_policy::scenario::IronCurtainScenario;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::artefacts::{
    self, AnnotatedTool, Artefacts, List, ListDefinition, RulesFile, ScenariosFile, of_server,
};
use crate::error::{Error, Result};
use crate::prompts::{PREFILTER, REPAIR, RULES};
use crate::text::sentence;
use crate::verify::{Failure, report};
use crate::{Compiler, rules, scenarios};

const MAX_REPAIRS: usize = 3;
const MAX_FAILURES_IN_QUESTION: usize = 40;

#[derive(Default)]
pub(crate) struct ServerSection {
    pub rules: RulesFile,
    /// The compiler's fixed scenarios and the model's.
    pub scenarios: ScenariosFile,
    pub lists: IndexMap<String, List>,
    /// Why the server has no rules, if the constitution does not concern it.
    pub skipped: Option<String>,
}

/// What the servers of one compile share.
pub(crate) struct SharedByJobs<'a> {
    /// The policy so far, without the rules and scenarios that are being replaced.
    pub base: &'a Artefacts,
    /// Lists have one namespace. This maps a name to the server that took it, and its definition's hash.
    pub names: RefCell<HashMap<String, (String, String)>>,
    /// By name and hash, so that a list which two servers use is filled once.
    pub filled: tokio::sync::Mutex<HashMap<(String, String), List>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Relevance {
    relevant: bool,
    reason: String,
}

pub(crate) struct SectionJob<'a> {
    pub compiler: &'a Compiler<'a>,
    pub shared: &'a SharedByJobs<'a>,
    pub server: &'a str,
    pub tools: &'a [AnnotatedTool],
}

type Draft = (Vec<Value>, Vec<ListDefinition>);

impl SectionJob<'_> {
    pub(crate) async fn run(self) -> Result<ServerSection> {
        let Self { compiler: Compiler { model, folder, constitution, fresh, .. }, server, .. } = self;
        let question = self.question(format!("rules for {server}"), RULES);
        let input_hash = model.key(&question);
        let stored = folder.read::<RulesFile>(&of_server(server, artefacts::RULES))?;
        let stored = stored.filter(|it| !fresh && it.input_hash == input_hash).and_then(|it| {
            let answer = json!({"rules": it.rules, "listDefinitions": it.list_definitions});
            self.check(serde_json::from_value(answer).ok()?).ok()
        });
        let mut section = ServerSection::default();
        (section.rules.rules, section.rules.list_definitions) = match stored {
            Some(draft) => draft,
            None if self.tools.is_empty() => Draft::default(),
            None => match self.reason_to_skip().await {
                Some(reason) => return Ok(ServerSection { skipped: Some(reason), ..section }),
                None => model.ask(&question, |answer| self.check(answer)).await?,
            },
        };
        section.lists = self.fill(&section.rules.list_definitions).await?;
        let mut asked = vec![input_hash.clone()];
        let mut generated = self.scenarios(&section, &mut asked).await?;

        for round in 1.. {
            let failures = self.verify(&mut section, &mut generated)?;
            if failures.is_empty() {
                break;
            }
            if round > MAX_REPAIRS {
                // Forget the cached answers, or the next run would repeat this failure.
                asked.iter().for_each(|key| model.forget(key));
                let lead = format!("the rules for {} still fail after {MAX_REPAIRS} repairs", shown(server));
                return Err(Error::Failed(report(&lead, &failures)));
            }
            tracing::warn!("{}", report(&format!("the rules for {} fail", shown(server)), &failures));
            let failures = failures.iter().take(MAX_FAILURES_IN_QUESTION).map(|it| json!(it.to_string()));
            let question = self
                .question(format!("repair {round} for {server}"), REPAIR)
                .data(
                    "rules",
                    &json!({"rules": section.rules.rules, "listDefinitions": section.rules.list_definitions}),
                )
                .data("failures", &failures.collect())
                .data("round", &json!(round));
            asked.push(model.key(&question));
            (section.rules.rules, section.rules.list_definitions) =
                model.ask(&question, |answer| self.check(answer)).await?;
            section.lists = self.fill(&section.rules.list_definitions).await?;
        }
        let (rules, scenarios) = (section.rules.rules.len(), section.scenarios.scenarios.len());
        tracing::info!("{}: {rules} rules pass {scenarios} scenarios and the invariants", shown(server));
        section.scenarios.input_hash = self.scenarios_hash(&section);
        section.scenarios.constitution_hash = constitution.hash();
        section.rules.constitution_hash = constitution.hash();
        section.rules.server_name = Some(server.to_owned());
        section.rules.input_hash = input_hash;
        Ok(section)
    }

    fn question(&self, subject: String, instructions: &'static str) -> Question {
        let Compiler { constitution, bench, fresh, .. } = self.compiler;
        let is_built_in = matches!(self.server, "filesystem" | "git") && bench.facts(self.server).local;
        let about = json!({
            "name": self.server,
            "workspaceIsBuiltIn": is_built_in,
            "namedFolders": constitution.named_folders(),
        });
        let base = self.shared.base;
        let hint =
            json!({"servers": self.servers(), "existingLists": Vec::from_iter(base.lists.lists.keys())});
        Question::new(subject, instructions)
            .trusted("constitution", constitution.text())
            .data("server", &about)
            .data("tools", &self.tools.iter().map(AnnotatedTool::outlined).collect())
            .hint("surroundings", &hint)
            .fresh(*fresh)
    }

    fn servers(&self) -> Vec<&str> {
        self.shared.base.annotations.servers.keys().map(String::as_str).collect()
    }

    fn check(&self, answer: rules::Answer) -> Result<Draft, BadAnswer> {
        let (rules, lists) = answer.check(&rules::Scope {
            server: self.server,
            tools: self.tools,
            servers: self.servers(),
        })?;
        let mut names = self.shared.names.borrow_mut();
        for list in &lists {
            let own = (self.server.to_owned(), list.hash());
            if names.get(&list.name).is_some_and(|(server, hash)| *server != own.0 && *hash != own.1) {
                return Err(BadAnswer(format!(
                    "another server has a different list called `{}`; rename this one",
                    list.name
                )));
            }
        }
        for list in &lists {
            let taken =
                names.entry(list.name.clone()).or_insert_with(|| (self.server.to_owned(), list.hash()));
            // Once two servers share a list, neither may redefine it.
            *taken =
                (if taken.0 == self.server { self.server.to_owned() } else { String::new() }, list.hash());
        }
        Ok((rules, lists))
    }

    /// Skipping only saves money, so the server is kept on any error.
    async fn reason_to_skip(&self) -> Option<String> {
        let question = self.question(format!("relevance of {}", self.server), PREFILTER);
        let answer = self.compiler.prefilter?.ask(&question, Ok::<Relevance, _>).await.map_err(Error::from);
        let answer = answer.inspect_err(|error| tracing::warn!("{error}; the server is kept")).ok()?;
        let reason = (!answer.relevant).then(|| sentence(&answer.reason))?;
        tracing::warn!("{} gets no rules: {reason}", shown(self.server));
        Some(reason)
    }

    async fn fill(&self, definitions: &[ListDefinition]) -> Result<IndexMap<String, List>> {
        let mut lists = IndexMap::new();
        for definition in definitions {
            let (name, mut filled) = (&definition.name, self.shared.filled.lock().await);
            let key = (name.clone(), definition.hash());
            if !filled.contains_key(&key) {
                let stored = self.shared.base.lists.lists.get(name);
                filled
                    .insert(key.clone(), self.compiler.fill(definition, stored, self.compiler.fresh).await?);
            }
            lists.insert(name.clone(), filled[&key].clone());
        }
        Ok(lists)
    }

    fn scenario_questions(&self, section: &ServerSection) -> Vec<(Question, &[AnnotatedTool])> {
        scenarios::questions(self.compiler.constitution, self.server, self.tools, &section.lists)
    }

    fn scenarios_hash(&self, section: &ServerSection) -> String {
        let questions = self.scenario_questions(section);
        hash(&[&questions.iter().map(|(question, _)| self.compiler.model.key(question)).collect::<String>()])
    }

    async fn scenarios(
        &self,
        section: &ServerSection,
        asked: &mut Vec<String>,
    ) -> Result<Vec<IronCurtainScenario>> {
        let Compiler { model, folder, fresh, .. } = self.compiler;
        let stored = folder.read::<ScenariosFile>(&of_server(self.server, artefacts::SCENARIOS))?;
        let stored = stored.filter(|it| !fresh && it.input_hash == self.scenarios_hash(section));
        let generated = stored.map(|it| it.scenarios.into_iter().filter(scenarios::is_generated).collect());
        if let Some(Ok(generated)) = generated.map(serde_json::from_value) {
            return Ok(generated);
        }
        let questions = self.scenario_questions(section);
        asked.extend(questions.iter().map(|(question, _)| model.key(question)));
        let answers = questions.into_iter().map(async |(question, batch)| {
            model
                .ask(&question.fresh(*fresh), |answer: scenarios::Answer| answer.check(self.server, batch))
                .await
        });
        Ok(try_join_all(answers).await?.concat())
    }

    /// Tries the section as a policy of its own. No expectation is ever changed; one that the engine settles
    /// before it reads any rule is taken out of `generated`, with a warning.
    fn verify(
        &self,
        section: &mut ServerSection,
        generated: &mut Vec<IronCurtainScenario>,
    ) -> Result<Vec<Failure>> {
        let Compiler { bench, constitution, .. } = self.compiler;
        let mut alone = Artefacts { rules: Some(section.rules.clone()), ..Artefacts::default() };
        let annotated = self.shared.base.annotations.servers.iter().filter(|(name, _)| *name == self.server);
        alone.annotations.servers.extend(annotated.map(|(name, tools)| (name.clone(), tools.clone())));
        alone.lists.lists = section.lists.clone();
        let policy = match bench.load(&alone)? {
            Ok(policy) => policy,
            Err(failure) => return Ok(vec![failure]),
        };
        let rules = bench.bind(&policy, &alone, self.server);
        generated.retain(|scenario| !crate::verify::is_beyond_rules(scenario, &rules));
        let fixed = scenarios::fixed(constitution, self.server, self.tools);
        section.scenarios.scenarios = fixed.iter().chain(&*generated).map(|it| json!(it)).collect();
        alone.scenarios.scenarios =
            [&self.shared.base.scenarios.scenarios[..], &section.scenarios.scenarios].concat();
        bench.failures(&policy, &alone, constitution, Some(self.server))
    }
}
