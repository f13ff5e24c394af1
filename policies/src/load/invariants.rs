//! Invariants: promises that `policy check` holds a policy to. They decide no call.

use std::mem::take;
use std::sync::Arc;

use ic_base::Document;

use super::compile::{Compiler, Section};
use super::format::{Conditions, InvariantText, InvariantsFile, ListsFile, RuleText};
use crate::judge::Call;
use crate::rules::origin::File;
use crate::rules::{Match, Rule};
use crate::{Decision, Policy, Problem, Resolver, Role, Verdict};

#[derive(Debug, Clone)]
pub struct Invariant {
    /// Selects calls as a guard does. Its decision is the most lenient one that they may get.
    pub(crate) condition: Arc<Rule>,
    pub(crate) exemptions: Vec<Arc<Rule>>,
}

impl Invariant {
    /// Reads a file that holds only `invariants`. Its folders are resolved as this policy's are.
    pub fn read_all(
        document: &Document,
        policy: &Policy,
        resolver: &dyn Resolver,
    ) -> Result<Vec<Self>, Problem> {
        super::check_version(document)?;
        let file: InvariantsFile = document.deserialize()?;
        let lists = match document.source().text().contains('@') {
            true => Document::load_if_present(document.path().with_file_name(super::LISTS_FILE))?,
            false => None,
        };
        let lists: ListsFile = lists.map(|lists| lists.deserialize()).transpose()?.unwrap_or_default();
        let compiler = Compiler {
            document,
            file: File::of(document),
            section: Section::Invariants,
            position: 0,
            lists: &lists,
            places: &policy.places,
            resolver,
            warnings: &mut Vec::new(),
        };
        compiler.invariants(file.invariants)
    }

    /// Whether it speaks of this call: any one value meets its condition, and no exemption holds for them all.
    pub(crate) fn covers(&self, mut call: Call) -> Result<bool, Verdict> {
        call.items.retain(|item| item.judged);
        for exemption in &self.exemptions {
            let holds = exemption.guards_method(call.method)
                && exemption.covers_server(&call.server.facts.name)
                && exemption.covers_call(&call)
                && exemption.values.iter().all(|test| {
                    let mut items = call.items.iter().filter(|item| test.roles.contains(&item.role));
                    items.all(|item| exemption.test(test, item, &call) == Match::Fully)
                });
            if exemption.narrow_by_request(holds.into(), &call)? == Match::Fully {
                return Ok(false);
            }
        }
        Ok(self.condition.covers_server(&call.server.facts.name) && self.condition.fires(&call)?)
    }

    pub fn name(&self) -> &str {
        &self.condition.verdict.rule
    }

    /// The author's words for it, if there are any.
    pub fn description(&self) -> Option<&str> {
        Some(self.condition.verdict.reason.as_str()).filter(|text| !text.is_empty())
    }
}

impl Compiler<'_> {
    pub(super) fn invariants(mut self, texts: Vec<InvariantText>) -> Result<Vec<Invariant>, Problem> {
        let compile = |(position, text)| {
            self.position = position;
            self.invariant(text)
        };
        texts.into_iter().enumerate().map(compile).collect()
    }

    fn invariant(&mut self, mut text: InvariantText) -> Result<Invariant, Problem> {
        self.section = Section::Invariants;
        let least = match (text.never, text.always) {
            (Some(Decision::Allow), None) => Decision::Escalate,
            (None, Some(Decision::Deny)) => Decision::Deny,
            (never, _) => {
                let key = if never.is_some() { "never" } else { "always" };
                let cause = "an invariant needs either `never: allow` or `always: deny`";
                let fix = "write one of them; `policy test` checks that a call is allowed";
                return Err(self.problem(&[key], cause, fix));
            }
        };
        let name = text.name.unwrap_or_else(|| format!("invariant-{}", self.position + 1));
        let written = |conditions, then| {
            RuleText::new(name.clone(), conditions, then, text.description.clone().unwrap_or_default())
        };
        let condition = self.rule(written(take(&mut text.conditions), least))?;
        let tested = condition.values.iter().flat_map(|test| &test.roles);
        let roles: Vec<_> =
            if condition.roles.is_empty() { tested.collect() } else { Vec::from_iter(&condition.roles) };
        let mut exemptions = Vec::new();
        for (index, mut conditions) in text.unless.into_iter().enumerate() {
            self.section = Section::Exemption(index);
            default_roles(&mut conditions, &roles);
            exemptions.push(Arc::new(self.rule(written(conditions, Decision::Allow))?));
        }
        Ok(Invariant { condition: Arc::new(condition), exemptions })
    }
}

/// "Deletes, unless in the workspace" asks that of the deleted paths, and not of the call's others.
fn default_roles(exemption: &mut Conditions, roles: &[&Role]) {
    let of_kind =
        |fits: fn(Role) -> bool| roles.iter().map(|role| **role).filter(|role| fits(*role)).collect();
    if let Some(paths) = exemption.paths.as_mut().filter(|paths| paths.roles.is_empty()) {
        paths.roles = of_kind(Role::is_path);
    }
    if let Some(domains) = exemption.domains.as_mut().filter(|domains| domains.roles.is_empty()) {
        domains.roles = of_kind(Role::is_url);
    }
}
