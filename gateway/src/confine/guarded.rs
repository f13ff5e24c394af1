//! Answers a keeper's questions about secret files and files that the host executes, and tells the user.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ic_approvals::{Category, Preview, Request, Value};
use ic_audit::Kind;
use ic_mcp::raw;
use ic_policy::{Decision, Policy, Role, Verdict};
use ic_sandbox::{Answer, Change, Content, FileEvent, Guard, Question};
use parking_lot::Mutex;
use serde_json::json;

use super::egress::{Owner, Unapproved};
use super::tracked::is_tracked_unchanged;
use crate::gateway::Gateway;
use crate::servers::Server;

/// How many of the last refused files explain a command's failure.
const MAX_SHOWN_REFUSALS: usize = 5;

pub(crate) struct GuardedFiles {
    owner: Owner,
    /// `None` for an agent.
    server: Option<Arc<Server>>,
    guard: Guard,
    refused: Mutex<Vec<(PathBuf, FileEvent)>>,
}

impl GuardedFiles {
    pub(crate) fn of_agent(gateway: &Arc<Gateway>, program: &str, guard: Guard) -> Self {
        Self { owner: Owner::of_agent(gateway, program), server: None, guard, refused: Mutex::default() }
    }

    pub(crate) fn of_server(server: &Arc<Server>, guard: Guard) -> Self {
        let (owner, server) = (Owner::of_server(server), Some(server.clone()));
        Self { owner, server, guard, refused: Mutex::default() }
    }

    pub(super) async fn answer(&self, question: Question) -> Answer {
        match question {
            Question::Secret { path, content } => {
                let path = self.on_host(&path);
                let answer = move || match is_tracked_unchanged(&path, &content) {
                    true => Answer::Allow,
                    false => Answer::StandIn(ic_config::env_with_fakes(&content)),
                };
                tokio::task::spawn_blocking(answer).await.unwrap_or(Answer::Refuse)
            }
            Question::Change(change) => self.decide(change).await,
        }
    }

    pub(super) fn note(&self, path: &Path, event: FileEvent) {
        let path = self.on_host(path);
        let name = match event {
            FileEvent::Faked => "fakes-read",
            FileEvent::NotReadable => "read-refused",
            FileEvent::NotWritable => "write-refused",
        };
        self.owner.gateway.note(Kind::Session, &self.line(name, &path));
        if event == FileEvent::Faked {
            let fix = self.how_to_allow(&path, event);
            return self.warn(&format!("read {} with fakes in place of its secrets. {fix}", path.display()));
        }
        let mut refused = self.refused.lock();
        refused.insert(0, (path, event));
        refused.truncate(MAX_SHOWN_REFUSALS);
    }

    /// For a command that has failed. One that succeeds has often tried files that it can do without.
    pub(crate) fn explain_failure(&self) {
        let policy = self.policy();
        for (path, event) in self.refused.lock().iter().rev() {
            let mut sealed = policy.protected_paths().iter().chain(policy.credential_stores());
            let fix = match sealed.any(|sealed| path.starts_with(sealed)) {
                true => "It is a protected path.".into(),
                false => self.how_to_allow(path, *event),
            };
            let action = if *event == FileEvent::NotWritable { "write" } else { "read" };
            self.warn(&format!("could not {action} {}. {fix}", path.display()));
        }
    }

    async fn decide(&self, change: Change) -> Answer {
        let path = self.on_host(&change.path);
        let Verdict { decision, rule, reason, .. } =
            &self.policy().host_executed_change(&path, change.after.is_none());
        let ruling = match decision {
            Decision::Allow => Ok(reason.clone()),
            Decision::Deny => Err(format!("{reason} (rule: {rule})")),
            Decision::Escalate => {
                let request =
                    Request { rule: rule.clone(), reason: reason.clone(), ..request(&path, &change) };
                self.ask(&path, request).await
            }
        };
        let mut line = self.line("host-file", &path);
        let (Ok(reason) | Err(reason)) = &ruling;
        line["decision"] = json!(if ruling.is_ok() { "allow" } else { "deny" });
        (line["rule"], line["reason"]) = (json!(rule), json!(reason));
        let why = match self.owner.gateway.audit.record(Kind::Session, &line) {
            Ok(_) if ruling.is_ok() => return Answer::Allow,
            Ok(_) => reason.clone(),
            Err(error) => format!("No such file changes unrecorded, and {error}."),
        };
        self.warn(&format!("was not allowed to change {}, which this machine runs. {why}", path.display()));
        Answer::Refuse
    }

    /// The program's system call is held, and what it wrote cannot be had again, so this waits to the end.
    async fn ask(&self, path: &Path, request: Request) -> Result<String, String> {
        let on_wait = |id| {
            let waits = format!("Request {id} waits in `ic-gateway approvals`.");
            tracing::info!("{}", self.sentence(&format!("wants to change {}. {waits}", path.display())));
        };
        self.owner.ask_to_the_end(request, on_wait).await.map_err(|unapproved| match unapproved {
            Unapproved::NobodyToAsk => {
                format!("Nobody can be asked. {}", self.how_to_allow(path, FileEvent::NotWritable))
            }
            Unapproved::Denied(why) | Unapproved::Unanswered(why) => why,
        })
    }

    fn how_to_allow(&self, path: &Path, event: FileEvent) -> String {
        let (flag, key) = match event {
            FileEvent::NotWritable => ("--allow-write", "allowWrite"),
            FileEvent::Faked | FileEvent::NotReadable => ("--allow-read", "allowRead"),
        };
        // Only what exists can be granted, unless a grant already reaches it.
        let is_reached = self.guard.folders.iter().any(|folder| path.starts_with(&folder.on_host));
        let path =
            path.ancestors().find(|step| is_reached || step.exists()).unwrap_or(path).to_string_lossy();
        let aim = if event == FileEvent::Faked { "For the real values" } else { "To allow it" };
        match self.server {
            Some(_) => format!(r#"{aim}, add to its entry: "sandbox": {{"{key}": [{}]}}"#, raw(&path)),
            None => format!("{aim}, pass {flag} {}", shlex::try_quote(&path).unwrap_or_default()),
        }
    }

    fn policy(&self) -> Arc<Policy> {
        let of_server = |server: &Arc<Server>| server.offer().policy.clone();
        self.server.as_ref().map_or_else(|| self.owner.gateway.loaded().policy.clone(), of_server)
    }

    fn on_host(&self, path: &Path) -> PathBuf {
        self.guard.on_host(path).unwrap_or_else(|| path.to_owned())
    }

    fn line(&self, event: &str, path: &Path) -> serde_json::Value {
        let Owner { principal, name, .. } = &self.owner;
        json!({"event": event, "principal": principal, "serverName": name, "path": path.to_string_lossy()})
    }

    fn sentence(&self, rest: &str) -> String {
        let subject =
            self.server.as_ref().map_or("the command".into(), |_| format!("server `{}`", self.owner.name));
        self.owner.gateway.sanitise(&format!("{subject} {rest}"))
    }

    fn warn(&self, rest: &str) {
        tracing::warn!("{}", self.sentence(rest));
    }
}

fn request(path: &Path, Change { before, after, .. }: &Change) -> Request {
    let path = path.to_string_lossy();
    let (old, new) = (before.as_ref().map(bytes), after.as_ref().map(bytes));
    let is_executable =
        |content: &Option<Content>| matches!(content, Some(Content::File { executable: true, .. }));
    let note = match (is_executable(before), is_executable(after), after) {
        (_, _, Some(Content::Link(_))) => {
            Some("It becomes a link, and this machine will run what that leads to.")
        }
        (false, true, _) => Some("The file becomes executable."),
        (true, false, Some(_)) => Some("The file stops being executable."),
        _ => None,
    };
    let (tool, role, arguments) = match &new {
        Some(new) => {
            ("write", Role::WritePath, json!({"path": path, "content": format!("{} bytes", new.len())}))
        }
        None => ("delete", Role::DeletePath, json!({"path": path})),
    };
    Request {
        method: "file".into(),
        tool: tool.into(),
        arguments: raw(&arguments),
        values: vec![Value { role: role.as_str().into(), value: path.to_string(), category: Category::Path }],
        notes: Vec::from_iter(note.map(String::from)),
        preview: Some(Preview::of_change(&path, old.as_deref(), new.as_deref())),
        ..Request::default()
    }
}

fn bytes(content: &Content) -> Cow<'_, [u8]> {
    match content {
        Content::File { bytes, .. } => bytes.into(),
        Content::Link(target) => format!("a link to {}\n", target.display()).into_bytes().into(),
    }
}
