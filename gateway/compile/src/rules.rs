//! A model's rules for one server, read strictly: only IronCurtain's conditions, and only things that exist.

use std::collections::HashSet;
use std::path::{Component, Path};

use ic_model::BadAnswer;
use ic_model::text::shown;
use ic_policy::{Decision, DomainPattern, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::artefacts::{AnnotatedTool, ListDefinition, ListKind, lists_of};
use crate::lists::tidy_value;
use crate::text::{is_slug, sentence};

const MAX_RULES: usize = 300;
const MAX_LISTS: usize = 20;
/// The engine's own verdicts have these names.
const RESERVED: [&str; 3] = ["structural-", "default-", "proxy-"];
/// Ends the name of a rule that the compiler adds.
const STRAY_PATHS: &str = "--stray-paths";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Answer {
    rules: Vec<Rule>,
    #[serde(default)]
    list_definitions: Vec<ListDefinition>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    principle: String,
    #[serde(rename = "if")]
    conditions: Conditions,
    then: Decision,
    reason: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Conditions {
    server: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    roles: Option<Vec<Role>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    paths: Option<Paths>,
    #[serde(skip_serializing_if = "Option::is_none")]
    domains: Option<Domains>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lists: Vec<Members>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Paths {
    roles: Vec<Role>,
    within: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Domains {
    roles: Vec<Role>,
    allowed: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Members {
    roles: Vec<Role>,
    allowed: Vec<String>,
    match_type: ListKind,
}

/// What a server's rules may refer to.
pub(crate) struct Scope<'a> {
    pub server: &'a str,
    pub tools: &'a [AnnotatedTool],
    /// The servers in which a list may be looked up.
    pub servers: Vec<&'a str>,
}

impl Answer {
    /// Returns the rules as they are stored, and the lists that they use.
    pub(crate) fn check(mut self, scope: &Scope) -> Result<(Vec<Value>, Vec<ListDefinition>), BadAnswer> {
        if self.rules.len() > MAX_RULES || self.list_definitions.len() > MAX_LISTS {
            return Err(BadAnswer(format!("there are more than {MAX_RULES} rules or {MAX_LISTS} lists")));
        }
        let mut names = HashSet::new();
        for list in &mut self.list_definitions {
            if !is_slug(&list.name) || !names.insert(list.name.clone()) {
                return Err(BadAnswer(format!(
                    "the list name `{}` is repeated or not hyphenated lower case",
                    list.name
                )));
            }
            let hint = list.mcp_server_hint.take().unwrap_or_else(|| scope.server.to_owned());
            if list.requires_mcp && !scope.servers.contains(&hint.as_str()) {
                return Err(BadAnswer(format!(
                    "the list `{}` names a server that is not among `servers`",
                    list.name
                )));
            }
            list.mcp_server_hint = list.requires_mcp.then_some(hint);
            list.principle = sentence(&list.principle);
            list.generation_prompt = sentence(&list.generation_prompt);
        }
        names.clear();
        self.rules.retain(|rule| !rule.name.ends_with(STRAY_PATHS));
        for rule in &mut self.rules {
            let name = &rule.name;
            if !is_slug(name) || RESERVED.iter().any(|it| name.starts_with(it)) || !names.insert(name.clone())
            {
                return Err(BadAnswer(format!(
                    "the rule name `{name}` is repeated, reserved or not hyphenated lower case"
                )));
            }
            let checked = rule.conditions.check(scope, &self.list_definitions);
            checked.map_err(|cause| BadAnswer(format!("the rule `{name}`: {cause}")))?;
            for text in [&mut rule.description, &mut rule.principle, &mut rule.reason] {
                *text = sentence(text);
            }
        }
        let rules: Vec<Value> = self
            .rules
            .iter()
            .flat_map(|rule| rule.for_stray_paths(scope).into_iter().chain([json!(rule)]))
            .collect();
        self.list_definitions.retain(|list| rules.iter().flat_map(lists_of).any(|used| used == list.name));
        Ok((rules, self.list_definitions))
    }
}

impl Rule {
    /// A rule that allows a tool outright would also allow any path that inference finds in a call to it. This
    /// goes before such a rule, for the tools that are not known to take paths.
    fn for_stray_paths(&self, scope: &Scope) -> Option<Value> {
        let Conditions { server, tool, roles: None, paths: None, domains: None, lists } = &self.conditions
        else {
            return None;
        };
        let covered =
            scope.tools.iter().filter(|it| tool.as_ref().is_none_or(|names| names.contains(&it.tool_name)));
        let pathless: Vec<_> =
            covered.filter(|it| it.path_arguments().is_empty()).map(|it| &it.tool_name).collect();
        (self.then == Decision::Allow && lists.is_empty() && !pathless.is_empty()).then(|| {
            json!({
                "name": format!("{}{STRAY_PATHS}", self.name),
                "description": "Added by the compiler.",
                "principle": self.principle,
                "if": {"server": server, "tool": pathless, "roles": [Role::ReadPath, Role::WritePath, Role::DeletePath]},
                "then": Decision::Escalate,
                "reason": "An argument looks like a path, and this tool is not known to take one.",
            })
        })
    }
}

impl Conditions {
    fn check(&self, scope: &Scope, lists: &[ListDefinition]) -> Result<(), BadAnswer> {
        if self.server != [scope.server] {
            return Err(BadAnswer(format!("`server` must be {}", json!([scope.server]))));
        }
        if self.tool.as_ref().is_some_and(Vec::is_empty) {
            return Err("`tool` is empty".into());
        }
        let is_known = |name: &&String| scope.tools.iter().any(|tool| tool.tool_name == **name);
        if let Some(name) = self.tool.iter().flatten().find(|name| !is_known(name)) {
            return Err(BadAnswer(format!("the server has no tool `{name}`")));
        }
        if let Some(roles) = &self.roles {
            check_roles("roles", roles, |_| true)?;
        }
        if let Some(Paths { roles, within }) = &self.paths {
            check_roles("paths", roles, Role::is_path)?;
            let path = Path::new(within);
            let is_anchored = path.is_absolute() || path.starts_with("~") || path.starts_with("$WORKSPACE");
            let climbs = path.components().any(|part| part == Component::ParentDir);
            if !is_anchored || climbs || within.contains('*') || shown(within) != *within {
                return Err("`within` must be a plain folder that starts with /, ~/ or $WORKSPACE".into());
            }
        }
        if let Some(Domains { roles, allowed }) = &self.domains {
            check_roles("domains", roles, Role::is_url)?;
            check_members(allowed, ListKind::Domains, lists)?;
        }
        for Members { roles, allowed, match_type } in &self.lists {
            if *match_type == ListKind::Domains {
                return Err("hosts belong in `domains`, not in `lists`".into());
            }
            check_roles("lists", roles, |role| !role.is_path() && !role.is_url())?;
            check_members(allowed, *match_type, lists)?;
        }
        Ok(())
    }
}

fn check_roles(key: &str, roles: &[Role], fits: fn(Role) -> bool) -> Result<(), BadAnswer> {
    match roles.iter().find(|role| **role == Role::None || !fits(**role)) {
        Some(role) => Err(BadAnswer(format!("`{key}` cannot test the role `{role}`"))),
        None if roles.is_empty() => Err(BadAnswer(format!("`{key}` names no role"))),
        None => Ok(()),
    }
}

fn check_members(allowed: &[String], kind: ListKind, lists: &[ListDefinition]) -> Result<(), BadAnswer> {
    let is_valid = |item: &&String| match item.strip_prefix('@') {
        Some(name) => lists.iter().any(|list| list.name == name && list.kind == kind),
        None if kind == ListKind::Domains => item.parse::<DomainPattern>().is_ok() && shown(item) == **item,
        None => tidy_value(item, kind).is_some(),
    };
    match allowed.iter().find(|item| !is_valid(item)) {
        Some(item) => Err(BadAnswer(format!(
            "`{item}` is neither a value nor a defined list of the type {}",
            json!(kind)
        ))),
        None if allowed.is_empty() => Err("`allowed` is empty".into()),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_that_strays_is_refused_with_its_fault() {
        let tools = [AnnotatedTool { tool_name: "get".into(), ..Default::default() }];
        let scope = Scope { server: "web", tools: &tools, servers: vec!["web"] };
        let good = r#"{"rules": [{"name": "get-news", "then": "allow", "reason": "Fine.\u001b[2J", "if": {
            "server": ["web"], "tool": ["get"], "paths": {"roles": ["read-path"], "within": "~/a"},
            "domains": {"roles": ["fetch-url"], "allowed": ["a.example", "@news"]}}}],
            "listDefinitions": [{"name": "news", "type": "domains", "generationPrompt": "News"},
                                {"name": "unused", "type": "emails", "generationPrompt": "People"}]}"#;
        let check = |text: &str| {
            serde_json::from_str::<Answer>(text)
                .map_err(|it| it.to_string())?
                .check(&scope)
                .map_err(|it| it.0)
        };
        let (rules, lists) = check(good).unwrap();
        assert_eq!((rules[0]["reason"].as_str(), lists.len()), (Some(r"Fine.\u{1b}[2J"), 1));
        for (from, to, says) in [
            (r#"["web"]"#, r#"["web", "mail"]"#, "`server` must be"),
            (r#"["web"]"#, r#"["*"]"#, "`server` must be"),
            (r#""server": ["web"],"#, "", "missing field `server`"),
            (r#"["get"]"#, r#"["g*"]"#, "no tool `g*`"),
            (r#"["get"]"#, "[]", "`tool` is empty"),
            (r#""paths""#, r#""path""#, "unknown field `path`"),
            ("read-path", "any-path", "unknown variant `any-path`"),
            ("read-path", "fetch-url", "cannot test the role"),
            ("~/a", "$WORKSPACE/..", "plain folder"),
            ("~/a", "~root", "plain folder"),
            ("@news", "@other", "`@other` is neither"),
            ("@news", "@unused", "`@unused` is neither"),
            ("a.example", "$SERVER_DOMAINS", "is neither"),
            (r#""allow""#, r#""Allow""#, "unknown variant"),
            ("get-news", "structural-sandbox-allow", "reserved"),
            (r#""News""#, r#""News", "requiresMcp": true, "mcpServerHint": "x""#, "not among `servers`"),
            (r#"{"rules""#, r#"{"pass": true, "rules""#, "unknown field `pass`"),
        ] {
            let fault = check(&good.replace(from, to)).unwrap_err();
            assert!(fault.contains(says), "{to}: {fault}");
        }
    }
}
