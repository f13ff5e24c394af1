//! A gateway's queue in a temporary home, and requests to put in it.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ic_approvals::{
    Answer, AnswerError, Binding, Category, GrantId, Id, Kind, Lifetime, Options, Outcome, Queue, Reach,
    Request, Status, Ticket, Value,
};
use ic_audit::{AuditLog, Destination, Redactor};
use serde_json::json;
use serde_json::value::RawValue;
use tempfile::TempDir;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(300);
pub(crate) const DENY: Answer = Answer::Deny { note: None };
pub(crate) const SESSION: Answer = Answer::Grant { lifetime: Lifetime::Session, reach: Reach::Exact };
pub(crate) const ALWAYS: Answer = Answer::Grant { lifetime: Lifetime::Always, reach: Reach::Exact };

/// Lets a test that is not async, or that runs on several threads, wait for the queue's async methods.
pub(crate) struct BlockingQueue(Queue);

impl Deref for BlockingQueue {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.0
    }
}

impl BlockingQueue {
    pub(crate) fn answer(&self, id: Id, answer: Answer, by: &str) -> Result<Option<GrantId>, AnswerError> {
        block_on(self.0.answer(id, answer, by))
    }

    pub(crate) fn granted(&self, request: &Request) -> Option<GrantId> {
        block_on(self.0.granted(request))
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    futures_executor::block_on(tokio::task::coop::unconstrained(future))
}

pub(crate) struct Gateway {
    pub(crate) queue: BlockingQueue,
    pub(crate) audit: Arc<AuditLog>,
    scratch: TempDir,
}

impl Gateway {
    pub(crate) fn start() -> Self {
        Self::with(|_| {})
    }

    pub(crate) fn in_home(home: &Path) -> Self {
        Self::with(|options| options.home = home.to_owned())
    }

    pub(crate) fn with(adjust: impl FnOnce(&mut Options)) -> Self {
        let scratch = TempDir::new().unwrap();
        let log = Destination::Private(scratch.path().join("audit.jsonl"));
        let audit = Arc::new(AuditLog::open(log, &json!({}), Redactor::new(false, None::<&str>)).unwrap());
        let mut options = Options {
            home: scratch.path().join("home"),
            user_home: Some("/people/ada".into()),
            timeout: TIMEOUT,
            notifier: None,
            audit: audit.clone(),
            status: Box::new(Status::default),
        };
        adjust(&mut options);
        Self { queue: BlockingQueue(Queue::open(options).unwrap()), audit, scratch }
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.scratch.path().join("home")
    }

    pub(crate) fn ask(&self, request: &Request) -> Ticket {
        self.queue.ask(request.clone()).unwrap()
    }

    /// Asks, answers and collects the answer.
    pub(crate) fn settle(&self, request: &Request, answer: Answer) -> Option<GrantId> {
        let mut ticket = self.ask(request);
        let grant = self.queue.answer(ticket.id(), answer, "test").unwrap();
        assert!(outcome_now(&mut ticket).is_some());
        grant
    }

    pub(crate) fn lines(&self) -> Vec<serde_json::Value> {
        let log = std::fs::read_to_string(self.scratch.path().join("audit.jsonl")).unwrap();
        let lines = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        lines.filter(|line| line["kind"] == "approval").collect()
    }

    pub(crate) fn events(&self) -> Vec<String> {
        self.lines().iter().map(|line| line["event"].as_str().unwrap().to_owned()).collect()
    }
}

/// The outcome, or `None` if the ticket has to wait for a person.
pub(crate) fn outcome_now(ticket: &mut Ticket) -> Option<Outcome> {
    while !ticket.is_open() {
        if let Some(outcome) = block_on(ticket.wait_for_this()) {
            return Some(outcome);
        }
    }
    None
}

pub(crate) fn is_approved(ticket: &mut Ticket) -> bool {
    matches!(outcome_now(ticket), Some(Outcome::Approved(_)))
}

pub(crate) fn call(tool: &str, arguments: impl ToString, values: &[(&str, &str, Category)]) -> Request {
    let value = |&(role, value, category): &(&str, &str, _)| Value {
        role: role.into(),
        value: value.into(),
        category,
    };
    Request {
        principal: "stdio".into(),
        server: "files".into(),
        tool: tool.into(),
        method: "tools/call".into(),
        arguments: RawValue::from_string(arguments.to_string()).unwrap(),
        reason: "Outside the workspace.".into(),
        rule: "outside".into(),
        values: values.iter().map(value).collect(),
        binding: Binding {
            workspace: "/project".into(),
            launch: "launch-1".into(),
            policy: "policy-1".into(),
        },
        ..Request::new(Kind::Call)
    }
}

pub(crate) fn write(path: &str, content: &str) -> Request {
    call("write_file", json!({"path": path, "content": content}), &[("write-path", path, Category::Path)])
}

/// `request` with one thing changed that neither an approval nor a grant may overlook.
pub(crate) fn variations(request: &Request) -> Vec<(&'static str, Request)> {
    let vary = |what, change: fn(&mut Request)| {
        let mut varied = request.clone();
        change(&mut varied);
        (what, varied)
    };
    vec![
        vary("kind", |request| request.kind = Kind::Egress),
        vary("principal", |request| request.principal.push('2')),
        vary("server", |request| request.server.push('2')),
        vary("tool", |request| request.tool.push('2')),
        vary("method", |request| request.method.push('2')),
        vary("resolved value", |request| request.values[0].value = "/elsewhere/file".into()),
        vary("role", |request| request.values[0].role = "delete-path".into()),
        vary("no values", |request| request.values.clear()),
        vary("workspace", |request| request.binding.workspace.push('2')),
        vary("launch", |request| request.binding.launch.push('2')),
        vary("policy", |request| request.binding.policy.push('2')),
        vary("note", |request| request.notes.push("The whole folder is granted.".into())),
    ]
}
