//! Reads IronCurtain's compiled rules and the annotations that go with them.

use std::path::Path;

use ic_base::{Document, Format};
use sha2::Digest;

use super::Loader;
use super::compile::Section;
use super::format::{AnnotationsFile, ListsFile};
use crate::Problem;
use crate::request::Method;

const IRONCURTAIN_PRELUDE: &str = include_str!("../../builtin/ironcurtain-prelude.yaml");
/// Fixed for the same reason as the identities of the built-in policies.
const PRELUDE_IDENTITY: &str = "6ff0858a3ea95eb92b30940073493242c1308ba69dc401bd0b948d4744d85afe";
const ANNOTATIONS_FILE: &str = "tool-annotations.json";
const IRONCURTAIN_KEYS: [&str; 7] = [
    "rules",
    "generatedAt",
    "constitutionHash",
    "inputHash",
    "listDefinitions",
    "skippedServers",
    "serverName",
];

impl Loader<'_> {
    pub(super) fn add_ironcurtain(&mut self, document: &Document, depth: usize) -> Result<(), Problem> {
        self.note_file(document);
        self.hasher.update(document.source().digest());
        let keys = document.value().as_object().into_iter().flat_map(|object| object.keys());
        for key in keys.filter(|key| !IRONCURTAIN_KEYS.contains(&key.as_str())) {
            let fix = "put additions in a policy file that `extends` this folder";
            let problem =
                document.problem_at(&[key], format!("`{key}` has no effect in an IronCurtain file"), fix);
            if matches!(key.as_str(), "guards" | "extends" | "annotations" | "invariants") {
                return Err(problem);
            }
            self.policy.warnings.push(problem.to_string());
        }
        let lists = self.lists_beside(document.path())?;
        let rules =
            self.compile(document, Section::IronCurtainRules, document.deserialize_at(&["rules"])?, &lists)?;
        self.add_ironcurtain_prelude()?;
        self.policy.is_plain_ironcurtain = depth == 0;
        self.policy.ironcurtain_from = Some(self.policy.rules.len());
        self.policy.rules.extend(rules);
        self.add_ironcurtain_annotations(document.path())
    }

    /// The rules for the `proxy` server, `default`'s verdicts for the methods that IronCurtain lacks, and its
    /// guard on what the host executes.
    fn add_ironcurtain_prelude(&mut self) -> Result<(), Problem> {
        let (rules_from, guards_from) = (self.policy.rules.len(), self.policy.guards.len());
        self.load(Path::new("default"), Path::new(""), 0)?;
        self.policy.rules.extract_if(rules_from.., |rule| rule.is_for_tool_calls()).for_each(drop);
        for guard in self.policy.guards[guards_from..].iter_mut().filter(|guard| !guard.tests_host_executed())
        {
            guard.methods = vec![Method::ReadResource, Method::GetPrompt];
        }
        self.add_file(
            &Document::parse("prelude", IRONCURTAIN_PRELUDE, Format::Yaml)?,
            PRELUDE_IDENTITY,
            &ListsFile::default(),
            0,
        )
    }

    fn add_ironcurtain_annotations(&mut self, rules_file: &Path) -> Result<(), Problem> {
        let folder = rules_file.parent().unwrap_or(Path::new(""));
        let folders =
            [Some(folder.to_owned()), Some(folder.join("../generated")), self.fallback.map(Path::to_owned)];
        for folder in folders.into_iter().flatten() {
            let Some(document) = self.read_optional(&folder.join(ANNOTATIONS_FILE))? else { continue };
            let servers =
                document.deserialize::<AnnotationsFile>()?.servers.into_iter().map(|(name, server)| {
                    (name, server.tools.into_iter().map(|tool| (tool.tool_name, tool.args)).collect())
                });
            self.add_annotations(servers.collect());
            return Ok(());
        }
        let cause = format!("there is no {ANNOTATIONS_FILE} for this policy, so its tools are denied");
        self.policy.warnings.push(
            Problem::new(rules_file, cause, "put one beside it, or use `--policy default`").to_string(),
        );
        Ok(())
    }
}
