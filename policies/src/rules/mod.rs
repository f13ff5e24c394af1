//! Rules and guards in their loaded form, and how one is matched against a call.

pub(crate) mod argument;
pub(crate) mod index;
pub(crate) mod origin;
pub(crate) mod pattern;
pub(crate) mod value;

use argument::ArgumentTest;
use origin::Origin;
use pattern::Pattern;
use value::{PathClass, ValueTest};

use crate::judge::{Call, Item};
use crate::roles::Effect;
use crate::verdict::Method;
use crate::{Decision, Role, Verdict};

/// How far a condition holds. A doubtful match, such as one on a wrongly typed value or on only some of
/// several values, is enough to restrict a call and never enough to let it through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Match {
    No,
    Partly,
    Fully,
}

impl Match {
    /// Over several values: fully if all match fully, not at all if none does.
    pub(crate) fn of_all(matches: impl IntoIterator<Item = Self>) -> Self {
        matches
            .into_iter()
            .reduce(|all, next| if all == next { all } else { Self::Partly })
            .unwrap_or(Self::No)
    }
}

impl From<bool> for Match {
    fn from(holds: bool) -> Self {
        if holds { Self::Fully } else { Self::No }
    }
}

/// An empty list in any field means that the condition is absent.
#[derive(Debug)]
pub(crate) struct Rule {
    pub verdict: Verdict,
    pub origin: Origin,
    pub servers: Vec<Pattern>,
    pub tools: Vec<Pattern>,
    pub uris: Vec<Pattern>,
    pub methods: Vec<Method>,
    pub roles: Vec<Role>,
    pub effects: Vec<Effect>,
    pub known: Option<bool>,
    pub values: Vec<ValueTest>,
    pub arguments: Vec<ArgumentTest>,
    /// The resource roles whose passes this rule takes part in. `None` is all of them.
    pub passes: Option<Vec<Role>>,
    /// Whether it can decide a call as a whole, which a condition on resource roles alone rules out.
    pub decides_calls: bool,
}

/// What one pass through the rules decides.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Subject<'a> {
    /// The call as a whole.
    Call,
    /// A role whose argument was left out.
    Role(Role),
    Value(&'a Item),
}

impl Subject<'_> {
    pub(crate) fn role(self) -> Option<Role> {
        match self {
            Self::Call => None,
            Self::Role(role) => Some(role),
            Self::Value(item) => Some(item.role),
        }
    }
}

impl Rule {
    pub(crate) fn decision(&self) -> Decision {
        self.verdict.decision
    }

    /// Equal for rules that were written alike, but for their names and reasons.
    pub(crate) fn meaning(&self) -> String {
        let Self {
            verdict,
            origin: _,
            servers,
            tools,
            uris,
            methods,
            roles,
            effects,
            known,
            values,
            arguments,
            passes,
            decides_calls,
        } = self;
        let values: Vec<_> = values.iter().map(ValueTest::meaning).collect();
        let call = (servers, tools, uris, methods, roles, effects, known);
        format!("{:?}", (verdict.decision, call, values, arguments, passes, decides_calls))
    }

    pub(crate) fn covers_server(&self, name: &str) -> bool {
        self.servers.is_empty() || self.servers.iter().any(|pattern| pattern.matches(name))
    }

    pub(crate) fn covers_tool(&self, name: &str) -> bool {
        self.tools.is_empty() || self.tools.iter().any(|pattern| pattern.matches(name))
    }

    pub(crate) fn is_for_tool_calls(&self) -> bool {
        self.methods.is_empty() || self.methods.contains(&Method::CallTool)
    }

    pub(crate) fn tests_host_executed(&self) -> bool {
        let mut tests = self.values.iter().filter_map(ValueTest::as_paths);
        tests.any(|test| matches!(test.class, Some(PathClass::HostExecuted)))
    }

    pub(crate) fn takes_part(&self, role: Option<Role>) -> bool {
        role.map_or(self.decides_calls, |role| {
            self.passes.as_ref().is_none_or(|passes| passes.contains(&role))
        })
    }

    /// The conditions on what kind of call this is.
    pub(crate) fn covers_kind(&self, roles: &[Role], effect: Effect, known: bool) -> bool {
        (self.roles.is_empty() || self.roles.iter().any(|role| roles.contains(role)))
            && (self.effects.is_empty() || self.effects.contains(&effect))
            && self.known.is_none_or(|wanted| wanted == known)
    }

    /// Whether the rule speaks only of places and roles. "Allow writes in this folder" must not allow a
    /// tool that runs a command merely because the command's directory is that folder.
    pub(crate) fn presumes_understanding(&self) -> bool {
        self.decision() == Decision::Allow
            && self.passes.is_some()
            && self.servers.is_empty()
            && self.tools.is_empty()
            && self.effects.is_empty()
    }

    pub(crate) fn matches_method(&self, method: Method) -> Match {
        match method {
            _ if self.methods.contains(&method) => Match::Fully,
            _ if !self.methods.is_empty() => Match::No,
            Method::CallTool => Match::Fully,
            // What a rule withholds from tools must not be readable as a `file:` resource.
            Method::ReadResource if self.tools.is_empty() && self.passes.is_some() => Match::Partly,
            _ => Match::No,
        }
    }

    /// A guard with no `method` sees every method.
    pub(crate) fn guards_method(&self, method: Method) -> bool {
        match self.methods.as_slice() {
            [] => self.tools.is_empty() || method == Method::CallTool,
            methods => methods.contains(&method),
        }
    }

    pub(crate) fn matches(&self, call: &Call, subject: Subject) -> Result<Match, Verdict> {
        let mut level = self.matches_method(call.method);
        if level == Match::No
            || !self.takes_part(subject.role())
            || (call.effect == Effect::Unknown && !call.known && self.presumes_understanding())
            || !self.covers_call(call)
        {
            return Ok(Match::No);
        }
        for test in &self.values {
            level = level.min(match subject {
                Subject::Value(item) if test.roles.contains(&item.role) => self.test(test, item, call),
                Subject::Role(role) if test.roles.contains(&role) => Match::No,
                _ => {
                    let items =
                        call.items.iter().filter(|item| item.judged && test.roles.contains(&item.role));
                    Match::of_all(items.map(|item| self.test(test, item, call)))
                }
            });
        }
        self.narrow_by_request(level, call)
    }

    /// As a guard: any one value is enough.
    pub(crate) fn fires(&self, call: &Call) -> Result<bool, Verdict> {
        let holds = self.guards_method(call.method)
            && self.covers_call(call)
            && self.values.iter().all(|test| call.items.iter().any(|item| test.may_match(item, call)));
        Ok(self.narrow_by_request(holds.into(), call)? != Match::No)
    }

    /// Whether a guard that fired did so on account of this value.
    pub(crate) fn concerns(&self, item: &Item, call: &Call) -> bool {
        match self.values.as_slice() {
            [] => self.roles.is_empty() || self.roles.contains(&item.role),
            tests => tests.iter().any(|test| test.may_match(item, call)),
        }
    }

    pub(crate) fn covers_call(&self, call: &Call) -> bool {
        self.covers_kind(&call.roles, call.effect, call.known) && self.covers_tool(call.name)
    }

    pub(crate) fn test(&self, test: &ValueTest, item: &Item, call: &Call) -> Match {
        match test.matches(item, call) {
            Match::Fully if item.is_foreign(call) => Match::Partly,
            level => level,
        }
    }

    pub(crate) fn narrow_by_request(&self, mut level: Match, call: &Call) -> Result<Match, Verdict> {
        if level != Match::No && !self.uris.is_empty() {
            let matches = |uri: &str| self.uris.iter().any(|pattern| pattern.matches(uri)).into();
            level = level.min(Match::of_all(call.uri_readings.iter().map(|uri| matches(uri))));
        }
        for test in &self.arguments {
            if level == Match::No {
                break;
            }
            level = level.min(test.matches(call.arguments)?);
        }
        Ok(level)
    }
}
