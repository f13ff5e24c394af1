//! One fault that `policy check` reports.

use std::path::PathBuf;

use crate::rules::Rule;
use crate::{Policy, ServerRequest, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    BrokenInvariant,
    /// The analysis could neither show a fault nor rule one out.
    Undecided,
    UnknownTool,
    /// One more value in a call gets it past a deny or escalate rule.
    Slip,
    /// Earlier rules decide all that it matches.
    Shadowed,
    /// No call matches it.
    Unreachable,
    /// A server or tool that nothing names, though it may exist.
    DoubtfulName,
    /// No rule matches any call to the tool.
    Uncovered,
}

impl Fault {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::BrokenInvariant => "invariant",
            Self::Undecided => "unknown",
            Self::UnknownTool => "unknown-tool",
            Self::Slip => "extra-value",
            Self::Shadowed => "shadowed",
            Self::Unreachable => "unreachable",
            Self::DoubtfulName => "doubtful-name",
            Self::Uncovered => "uncovered-tool",
        }
    }

    /// Whether this fault fails the check. The others are only warnings.
    pub fn is_error(self) -> bool {
        self < Self::DoubtfulName
    }
}

#[derive(Debug, Clone)]
pub struct Finding {
    pub fault: Fault,
    /// The rule, guard or invariant that it is about.
    pub name: Option<String>,
    /// For a built-in policy, its name.
    pub file: PathBuf,
    pub line: Option<usize>,
    pub message: String,
    pub examples: Vec<Example>,
    pub fix: Option<String>,
}

/// A call and the engine's verdict on it.
#[derive(Debug, Clone)]
pub struct Example {
    pub call: ServerRequest,
    pub verdict: Verdict,
    /// What must be true of the running server for this verdict. If `None`, `policy eval` gives this verdict as it
    /// is.
    pub supposing: Option<String>,
}

impl Finding {
    pub(super) fn about(rule: &Rule, keys: &[&str], fault: Fault, message: String) -> Self {
        let (name, file) = (Some(rule.verdict.rule.clone()), rule.origin.path().to_owned());
        Self { fault, name, file, line: rule.origin.line_of(keys), message, examples: Vec::new(), fix: None }
    }

    pub(super) fn general(policy: &Policy, fault: Fault, message: String) -> Self {
        let file = policy.own_file.clone().unwrap_or_default();
        Self { fault, name: None, file, line: None, message, examples: Vec::new(), fix: None }
    }

    pub(super) fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub(super) fn showing(self, examples: impl IntoIterator<Item = Example>) -> Self {
        Self { examples: examples.into_iter().collect(), ..self }
    }
}

/// Whether the rule is in the policy's own file. Inherited rules are not reported as idle, since a policy may
/// override them on purpose.
pub(super) fn is_own(policy: &Policy, rule: &Rule) -> bool {
    policy.own_file.as_deref() == Some(rule.origin.path())
}
