//! The three commands, each from the stored policy to a proposed one.

use std::sync::Arc;

use futures_util::future::join_all;
use ic_base::{Document, Problem, nearest};
use ic_model::text::{hash, shown};
use ic_policy::{Policy, ToolFacts, analysis};

use crate::artefacts::{self, Artefacts, RulesFile, SkippedServer, lists_of, of_server, server_of};
use crate::error::{Error, Result};
use crate::folder::Changes;
use crate::section::{SectionJob, ServerSection, SharedByJobs};
use crate::verify::report;
use crate::{Compiler, Folder, Listing, scenarios};

/// New files that passed their checks and are not yet in force.
pub struct Proposal {
    changes: Changes,
    /// The policy in force, or why it does not load.
    pub current: Result<Arc<Policy>, Problem>,
    /// `None` while the folder has annotations and no rules.
    pub proposed: Option<Arc<Policy>>,
    pub scope: analysis::Scope,
}

impl Proposal {
    /// The files that would change, relative to the folder.
    pub fn files(&self) -> Vec<&str> {
        self.changes.keys().map(String::as_str).collect()
    }

    pub fn commit(&self, folder: Folder) -> Result<()> {
        folder.switch(&self.changes)
    }
}

impl Compiler<'_> {
    /// Servers that are not among `listings` keep their annotations.
    pub async fn annotate_tools(&self, listings: &[Listing]) -> Result<Proposal> {
        let stored = self.stored()?;
        let mut next = stored.clone();
        self.annotate(&mut next, listings).await?;
        self.propose(&stored, &next, &[], Changes::new())
    }

    /// Annotates `listings`, then compiles every annotated server, or `only` that one.
    pub async fn compile_policy(&self, listings: &[Listing], only: Option<&str>) -> Result<Proposal> {
        let stored = self.stored()?;
        let mut next = stored.clone();
        self.annotate(&mut next, listings).await?;
        let annotated: Vec<String> = next.annotations.servers.keys().cloned().collect();
        if annotated.is_empty() {
            return Err(Error::Usage("no tools are annotated; pass --config FILE, without --no-mcp".into()));
        }
        let mut servers: Vec<&str> = annotated.iter().map(String::as_str).collect();
        if let Some(only) = only {
            servers = vec![
                servers
                    .iter()
                    .copied()
                    .find(|it| *it == only)
                    .ok_or_else(|| unknown("annotated server", only, &servers))?,
            ];
        }
        servers.sort_unstable();

        let mut rules = next.rules.take().unwrap_or_default();
        rules.rules.retain(|rule| only.is_some() && server_of(rule) != only);
        rules.skipped_servers.retain(|it| only.is_some_and(|only| only != it.server_name));
        let kept = &rules.rules;
        rules.list_definitions.retain(|list| kept.iter().flat_map(lists_of).any(|used| used == list.name));
        next.scenarios
            .scenarios
            .retain(|it| !servers.iter().any(|server| scenarios::is_replaced(it, server)));
        let taken =
            rules.list_definitions.iter().map(|list| (list.name.clone(), (String::new(), list.hash())));
        let shared = SharedByJobs {
            base: &next,
            names: taken.collect::<std::collections::HashMap<_, _>>().into(),
            filled: Default::default(),
        };
        let jobs = servers.iter().map(|server| {
            SectionJob {
                compiler: self,
                shared: &shared,
                server,
                tools: &next.annotations.servers[*server].tools,
            }
            .run()
        });
        // If one server fails the others still finish, so that answers which were paid for reach the cache.
        let sections = join_all(jobs).await.into_iter().collect::<Result<Vec<_>>>()?;

        let mut changes = Changes::new();
        for (server, section) in servers.iter().zip(sections) {
            self.merge(server, section, &mut rules, &mut next, &mut changes);
        }
        // A rule that names no single server stays ahead of the others, where it can still restrict them.
        rules.rules.sort_by(|a, b| server_of(a).cmp(&server_of(b)));
        rules.list_definitions.sort_by(|a, b| a.name.cmp(&b.name));
        rules.skipped_servers.sort_by(|a, b| a.server_name.cmp(&b.server_name));
        rules.constitution_hash = self.constitution.hash();
        rules.input_hash = hash(&[&rules.constitution_hash, &serde_json::json!(rules.rules).to_string()]);
        next.scenarios.scenarios.sort_by_cached_key(|it| it["request"]["serverName"].to_string());
        next.scenarios.constitution_hash.clone_from(&rules.constitution_hash);
        next.scenarios.input_hash.clone_from(&rules.input_hash);
        next.lists.lists.retain(|name, list| {
            let is_used = rules.rules.iter().flat_map(lists_of).any(|used| used == name);
            let is_edited = !list.manual_additions.is_empty() || !list.manual_removals.is_empty();
            if is_edited && !is_used {
                tracing::warn!("no rule uses the list {}; it is kept for the edits in it", shown(name));
            }
            is_used || is_edited
        });
        next.rules = Some(rules);
        self.propose(&stored, &next, &servers, changes)
    }

    /// Fills every list again, or `only` that one.
    pub async fn refresh_lists(&self, only: Option<&str>) -> Result<Proposal> {
        let stored = self.stored()?;
        let missing =
            || Problem::new(self.folder.path(), "holds no policy", "run `ic-gateway compile-policy` first");
        let RulesFile { rules, list_definitions, .. } = stored.rules.as_ref().ok_or_else(missing)?;
        let names: Vec<_> = list_definitions.iter().map(|list| list.name.as_str()).collect();
        if let Some(only) = only.filter(|only| !names.contains(only)) {
            return Err(unknown("list", only, &names));
        }
        let mut next = stored.clone();
        for definition in list_definitions.iter().filter(|list| only.is_none_or(|only| only == list.name)) {
            let mut definition = definition.clone();
            if definition.requires_mcp && definition.mcp_server_hint.is_none() {
                let user = rules.iter().find(|rule| lists_of(rule).any(|used| used == definition.name));
                definition.mcp_server_hint = user.and_then(server_of).map(str::to_owned);
            }
            let list = self.fill(&definition, stored.lists.lists.get(&definition.name), true).await?;
            next.lists.lists.insert(definition.name, list);
        }
        self.propose(&stored, &next, &[], Changes::new())
    }

    fn stored(&self) -> Result<Artefacts> {
        let folder = self.folder;
        let mut annotations = folder.document(artefacts::ANNOTATIONS)?;
        for other in [&folder.path().join("../generated"), self.fallback] {
            if annotations.is_none() {
                annotations = Document::load_if_present(other.join(artefacts::ANNOTATIONS))?;
            }
        }
        if let Some(document) = folder.document(artefacts::SCENARIOS)? {
            self.bench.read_scenarios(&document)?;
        }
        Ok(Artefacts {
            annotations: annotations.map(|it| it.deserialize()).transpose()?.unwrap_or_default(),
            rules: folder.read(artefacts::RULES)?,
            lists: folder.read(artefacts::LISTS)?.unwrap_or_default(),
            scenarios: folder.read(artefacts::SCENARIOS)?.unwrap_or_default(),
        })
    }

    async fn annotate(&self, artefacts: &mut Artefacts, listings: &[Listing]) -> Result<()> {
        let (any_policy, servers) = (self.bench.built_in()?, &mut artefacts.annotations.servers);
        let annotated = listings.iter().map(async |listing| {
            let facts: Vec<ToolFacts> = listing.tools.iter().map(|tool| tool.facts.clone()).collect();
            let packs = any_policy.bind(&listing.server, Some(&facts));
            self.annotate_server(listing, &packs, servers.get(&listing.server.name)).await
        });
        for (listing, annotated) in listings.iter().zip(join_all(annotated).await) {
            servers.insert(listing.server.name.clone(), annotated?);
        }
        Ok(())
    }

    fn merge(
        &self,
        server: &str,
        section: ServerSection,
        rules: &mut RulesFile,
        next: &mut Artefacts,
        changes: &mut Changes,
    ) {
        if let Some(reason) = section.skipped {
            return rules.skipped_servers.push(SkippedServer { server_name: server.to_owned(), reason });
        }
        self.folder.stage(changes, &of_server(server, artefacts::RULES), &section.rules);
        self.folder.stage(changes, &of_server(server, artefacts::SCENARIOS), &section.scenarios);
        rules.rules.extend(section.rules.rules);
        for definition in section.rules.list_definitions {
            if !rules.list_definitions.iter().any(|it| it.name == definition.name) {
                rules.list_definitions.push(definition);
            }
        }
        next.lists.lists.extend(section.lists);
        next.scenarios.scenarios.extend(section.scenarios.scenarios);
    }

    /// Checks the whole of `next`. The servers that were `compiled` must pass; the others may get no worse.
    fn propose(
        &self,
        stored: &Artefacts,
        next: &Artefacts,
        compiled: &[&str],
        mut changes: Changes,
    ) -> Result<Proposal> {
        let Self { bench, folder, constitution, .. } = self;
        let current = match stored.rules {
            Some(_) => bench.load_folder(folder.path(), self.fallback),
            None => bench.built_in(),
        };
        folder.stage(&mut changes, artefacts::ANNOTATIONS, &next.annotations);
        let Some(rules) = &next.rules else {
            return Ok(Proposal { changes, current, proposed: None, scope: bench.scope(next) });
        };
        let policy = bench.load(next)?.map_err(|failure| Error::Failed(failure.to_string()))?;
        let mut failures = bench.failures(&policy, next, constitution, None)?;
        if let (Ok(current), Some(_), false) = (&current, &stored.rules, failures.is_empty()) {
            let before = bench.failures(current, stored, constitution, None)?;
            failures.retain(|it| {
                compiled.contains(&it.server.as_str()) || !before.iter().any(|old| old.is_like(it))
            });
        }
        let (stale, failures): (Vec<_>, Vec<_>) =
            failures.into_iter().partition(|it| it.is_generated && compiled.is_empty());
        if !failures.is_empty() {
            return Err(Error::Failed(report("the new policy fails its checks", &failures)));
        }
        if !stale.is_empty() {
            tracing::warn!(
                "{}",
                report("some generated scenarios are now out of date; run compile-policy", &stale)
            );
        }
        folder.stage(&mut changes, artefacts::LISTS, &next.lists);
        if !compiled.is_empty() {
            folder.stage(&mut changes, artefacts::RULES, rules);
            folder.stage(&mut changes, artefacts::SCENARIOS, &next.scenarios);
        }
        Ok(Proposal { changes, current, proposed: Some(policy), scope: bench.scope(next) })
    }
}

fn unknown(kind: &str, name: &str, known: &[&str]) -> Error {
    let close = nearest(name, known.iter().copied()).map(|close| format!("; did you mean `{close}`?"));
    Error::Usage(shown(format_args!("there is no {kind} `{name}`{}", close.unwrap_or_default())))
}
