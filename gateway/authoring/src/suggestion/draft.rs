//! Gathers what each tool was used for, and writes the rules for just that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ic_audit::is_redacted;
use ic_policy::trace::Trace;
use ic_policy::{Role, RoleSource, ServerRequest};
use serde_json::{Map, Value, json};

use super::literal;

/// More than anybody would review.
const MAX_RULES: usize = 10_000;
/// An argument with more values than this, or longer ones, is taken for free text.
const MAX_CHOICES: usize = 20;
const MAX_CHOICE_BYTES: usize = 200;
const MAX_PINNED_ARGUMENTS: usize = 32;
const RESOURCE_ROLES: [Role; 10] = [
    Role::ReadPath,
    Role::WritePath,
    Role::DeletePath,
    Role::WriteHistory,
    Role::DeleteHistory,
    Role::FetchUrl,
    Role::GitRemoteUrl,
    Role::GithubOwner,
    Role::GithubRepo,
    Role::ProxyDomain,
];

#[derive(Default)]
pub struct Draft {
    /// By server, method and name.
    uses: BTreeMap<[String; 3], Use>,
    size: usize,
}

#[derive(Default)]
struct Use {
    /// The conditions that select the tool, prompt or resource.
    selector: Map<String, Value>,
    is_needed: bool,
    /// The conditions for each value, by their text.
    values: BTreeMap<String, Value>,
    /// Whether a call was decided as a whole.
    as_whole: bool,
    /// For a tool whose effect its roles do not bound: the values of the arguments that every call had.
    choices: Option<BTreeMap<String, Vec<Value>>>,
    annotation: Option<BTreeMap<String, BTreeSet<Role>>>,
}

impl Draft {
    /// A tool gets rules only if one of its calls `is_needed`. What cannot be written safely is left out.
    pub fn add(
        &mut self,
        call: &ServerRequest,
        trace: &Trace,
        workspace: &Path,
        is_needed: bool,
    ) -> Result<(), TooManyRules> {
        let Some(selector) = selector(call) else { return Ok(()) };
        let known = self.uses.len();
        let used = self.uses.entry([&call.server, &call.method, &call.name].map(String::clone)).or_default();
        let before = used.values.len();
        used.selector = selector;
        used.is_needed |= is_needed;
        // A resource's URI, or a prompt's name, is all there is to narrow it by.
        used.as_whole |= !call.is_tool_call();
        if call.is_tool_call() {
            used.add_values(trace, workspace);
            used.add_arguments(call, trace);
        }
        self.size += used.values.len() - before;
        self.size += self.uses.len() - known;
        match self.size > MAX_RULES {
            true => Err(TooManyRules),
            false => Ok(()),
        }
    }

    pub fn finish(self, extends: Option<String>) -> Value {
        let (mut for_values, mut for_calls, mut annotations) = (Vec::new(), Vec::new(), Map::new());
        let mut stops = BTreeMap::<&str, Value>::new();
        for ([server, method, name], used) in self.uses.iter().filter(|(_, used)| used.is_needed) {
            let allow = |conditions| (format!("{server}-{name}"), used.conditions(conditions), "allow");
            for_values.extend(used.values.values().map(allow));
            for_calls.extend(used.as_whole.then(|| allow(&Value::Null)));
            if used.as_whole && method == "tools/call" {
                let stop = stops.entry(server).or_insert_with(
                    || json!({"server": used.selector["server"], "tool": [], "roles": RESOURCE_ROLES}),
                );
                stop["tool"]
                    .as_array_mut()
                    .into_iter()
                    .for_each(|tools| tools.push(used.selector["tool"].clone()));
            }
            if let Some(annotation) = used.annotation.as_ref().filter(|_| extends.is_none()) {
                annotations.entry(server).or_insert(json!({}))[name] = json!(annotation);
            }
        }
        // A rule that names no role decides every value too, so values never seen must stop before it.
        let stops = stops.into_iter().map(|(server, stop)| (format!("{server}-other-values"), stop, "deny"));
        let write = |(number, (stem, conditions, then)): (usize, (String, Value, &str))| {
            let stem = stem.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-");
            json!({"name": format!("{stem:.60}-{number}"), "if": conditions, "then": then})
        };
        let rules: Vec<_> =
            (1..).zip(for_values.into_iter().chain(stops).chain(for_calls)).map(write).collect();
        let mut policy = json!({"version": 1});
        if let Some(base) = extends {
            policy["extends"] = base.into();
        }
        policy["rules"] = rules.into();
        if !annotations.is_empty() {
            policy["annotations"] = annotations.into();
        }
        policy
    }
}

fn selector(call: &ServerRequest) -> Option<Map<String, Value>> {
    let (method, key) = match &*call.method {
        "tools/call" => (None, Some("tool")),
        "resources/read" | "resources/subscribe" => (Some("resources/read"), Some("uri")),
        method @ "prompts/get" => (Some(method), Some("tool")),
        method @ "sampling/createMessage" => (Some(method), None),
        // The other methods need no rule.
        _ => return None,
    };
    let mut selector = Map::from_iter([("server".to_owned(), literal::glob(&call.server)?.into())]);
    selector.extend(method.map(|method| ("method".to_owned(), method.into())));
    if let Some(key) = key {
        selector.insert(key.into(), literal::glob(&call.name)?.into());
    }
    Some(selector)
}

impl Use {
    fn add_values(&mut self, trace: &Trace, workspace: &Path) {
        let home = std::env::home_dir().unwrap_or_default();
        let values: Vec<_> = trace.values.iter().filter(|it| it.judged && it.role.is_resource()).collect();
        let (placed, named): (Vec<_>, Vec<_>) =
            values.iter().copied().partition(|it| it.role.is_path() || it.role.is_url());
        // Harmless paths say nothing about a remote change, so the engine also decides such a call whole.
        self.as_whole |= values.is_empty()
            || (trace.effect == Some("remote") && values.iter().all(|it| it.role.is_path()));
        let each = placed.iter().filter_map(|it| match it.role {
            role if role.is_path() => literal::path(role, &it.value, workspace, &home),
            Role::FetchUrl if let Some(host) = literal::host(it.role, &it.value) => Some(host),
            role => Some(json!({"lists": [literal::listed(role, &it.value)?]})),
        });
        // An owner and a repository belong together.
        let lists: Option<Vec<_>> = named.iter().map(|it| literal::listed(it.role, &it.value)).collect();
        let together = lists.filter(|lists| !lists.is_empty()).map(|lists| json!({"lists": lists}));
        self.values.extend(each.chain(together).map(|conditions| (conditions.to_string(), conditions)));
    }

    fn add_arguments(&mut self, call: &ServerRequest, trace: &Trace) {
        if trace.role_source == Some(RoleSource::Annotations) {
            let annotation = self.annotation.get_or_insert_default();
            for argument in trace.arguments.iter().filter(|it| it.source == RoleSource::Annotations) {
                annotation.entry(argument.name.clone()).or_default().extend(&argument.roles);
            }
        }
        if self.choices.is_none() && !matches!(trace.effect, Some("unknown" | "remote")) {
            return;
        }
        // Paths and URLs have conditions of their own, and are logged in another spelling than was sent.
        let is_resource = |key: &str, value: &Value| {
            trace.arguments.iter().any(|it| it.name == key && it.roles.iter().any(|role| role.is_resource()))
                || trace.values.iter().any(|it| it.role.is_resource() && *value == it.value)
        };
        let arguments = call.arguments.value();
        let choices = self.choices.get_or_insert_with(|| {
            let keys = arguments.as_object().into_iter().flat_map(Map::keys);
            let keys = keys.filter(|key| key.len() <= MAX_CHOICE_BYTES && !is_redacted(key));
            keys.take(MAX_PINNED_ARGUMENTS).map(|key| (key.clone(), Vec::new())).collect()
        });
        choices.retain(|key, seen| {
            let Some(values) = as_choices(&arguments[key]).filter(|_| !is_resource(key, &arguments[key]))
            else {
                return false;
            };
            for value in values {
                if !seen.contains(value) {
                    seen.push(value.clone());
                }
            }
            seen.len() <= MAX_CHOICES
        });
    }

    /// All that an allow rule asks, given what it asks of a value.
    fn conditions(&self, of_value: &Value) -> Value {
        let mut all = self.selector.clone();
        all.extend(of_value.as_object().cloned().unwrap_or_default());
        let pointer = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        let choices = self.choices.iter().flatten();
        let args: Map<_, _> = choices.map(|(key, seen)| (pointer(key), json!({"in": seen}))).collect();
        all.extend((!args.is_empty()).then(|| ("args".to_owned(), args.into())));
        all.into()
    }
}

/// The values that `in` would have to list for this one. `None` for prose and for structures.
fn as_choices(value: &Value) -> Option<&[Value]> {
    let is_word = |value: &Value| {
        value
            .as_str()
            .is_some_and(|text| text.len() <= MAX_CHOICE_BYTES && !text.contains('\n') && !is_redacted(text))
    };
    match value {
        Value::Array(all) => {
            (!all.is_empty() && all.len() <= MAX_CHOICES && all.iter().all(is_word)).then_some(all)
        }
        Value::Bool(_) | Value::Number(_) => Some(std::slice::from_ref(value)),
        _ => is_word(value).then(|| std::slice::from_ref(value)),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("this would take more than {MAX_RULES} rules; use a shorter log")]
pub struct TooManyRules;
