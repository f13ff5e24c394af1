//! Tasks between modern peers. A client holds an id of ours, which leads only to its own principal's task.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use ic_mcp::client_edge::Caller;
use ic_mcp::wire::Request;
use ic_mcp::{Object, Reply, RpcError, meta, raw};
use ic_policy::Decision;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;

use super::authorise::{Cleared, Subject};
use super::questions::{self, Asker};
use super::record::Record;
use super::rename::Message;
use super::stop::{Outcome, Stop};
use super::{Pipeline, required, restore, scrub};
use crate::servers::{Instance, Server};

/// Past this many, the oldest task is forgotten.
const MAX_TASKS: usize = 1024;

struct Task {
    server: Arc<Server>,
    instance: Weak<Instance>,
    id: String,
    /// Open questions as they were judged, by key, so that a poll neither asks again nor shows another.
    admitted: Mutex<HashMap<String, Box<RawValue>>>,
}

#[derive(Default)]
pub(super) struct Tasks(Mutex<IndexMap<String, Arc<Task>>>);

impl Tasks {
    /// Takes over the task that `result` announces.
    pub(super) fn adopt(
        &self,
        server: &Arc<Server>,
        instance: &Arc<Instance>,
        mut result: Object<'static>,
    ) -> Outcome {
        let id = result
            .string("taskId")
            .ok_or_else(|| Stop::Failed("Error: the server's task has no id".into()))?;
        let task = Task {
            server: server.clone(),
            instance: Arc::downgrade(instance),
            id,
            admitted: Mutex::default(),
        };
        let ours = uuid::Uuid::new_v4().to_string();
        let mut tasks = self.0.lock();
        if tasks.len() == MAX_TASKS {
            tasks.shift_remove_index(0);
        }
        tasks.insert(ours.clone(), Arc::new(task));
        // Questions reach the client only through a poll, where they are judged.
        result.remove("inputRequests");
        Ok(result.with("taskId", &ours))
    }
}

impl Pipeline {
    /// Serves `tasks/get`, `tasks/update` and `tasks/cancel`.
    pub(crate) async fn continue_task(&self, request: &Request, caller: &Caller) -> Reply {
        if !caller.capabilities().tasks {
            let error =
                RpcError::new(RpcError::MISSING_CAPABILITY, "The client did not declare the tasks extension");
            return Err(error.with_data(&json!({"requiredCapabilities": {"extensions": {meta::TASKS: {}}}})));
        }
        let ours = required(&request.params, "taskId")?;
        let task = self
            .tasks
            .0
            .lock()
            .get(&ours)
            .cloned()
            .ok_or_else(|| RpcError::invalid_params("Unknown task"))?;
        let mut record = Record::open(&self.roster, &request.method, &ours, None);
        record.routed(&task.server.config.name, &ours);
        record.decided(Decision::Allow, "structural-task", "The call that started the task was allowed.");
        let outcome = self.forward_to_task(&task, request, caller, &mut record).await;
        let mut outcome = outcome
            .map(|result| if result.get("taskId").is_some() { result.with("taskId", &ours) } else { result });
        scrub::outcome(&task.server, &Message::Other(&[]), &mut outcome);
        Ok(record.close(outcome)?)
    }

    async fn forward_to_task(
        &self,
        task: &Task,
        request: &Request,
        caller: &Caller,
        record: &mut Record<'_>,
    ) -> Outcome {
        let instance = match task.instance.upgrade().filter(|instance| !instance.is_closed()) {
            Some(instance) => instance,
            None => task.server.instance().await.map_err(Stop::Failed)?,
        };
        let mut params = request.params.borrowed().with("taskId", &task.id);
        if let Some(mut answers) = request.params.object("inputResponses") {
            restore::check_answers(&answers)?;
            answers.replace_values(|answer| {
                let answer = Object::parse(answer).filter(questions::names_roots)?;
                Some(raw(&instance.roots.answer(Some(&answer))))
            });
            params.set_raw("inputResponses", Cow::Owned(raw(&answers)));
        }
        let call = record.intend(&request.method, params, instance.is_sandboxed())?;
        let cleared = Cleared {
            call,
            instance,
            schema: None,
            values: Vec::new(),
            sets_working_dir: None,
            _permit: None,
        };
        let mut result = self
            .relay(&Subject::new(&task.server, &request.method, &task.id, None, caller), &cleared)
            .await?;
        if result.get("inputRequests").is_some() {
            let asker = Asker { server: &task.server, roots: &cleared.instance.roots, caller };
            let shown = admit_all(task, &asker, &result).await?;
            result.set("inputRequests", &shown);
        }
        Ok(result)
    }
}

async fn admit_all(task: &Task, asker: &Asker<'_>, result: &Object<'_>) -> Outcome {
    let mut shown = Object::new();
    for (key, mut question) in questions::read_questions(result)? {
        let known = task.admitted.lock().get(&key).cloned();
        let admitted = match known {
            Some(admitted) => admitted,
            None => {
                asker.admit(&mut question).await?.end(Ok(None));
                raw(&Object::new().with("method", &question.method).with("params", &question.params))
            }
        };
        shown.set_raw(key, Cow::Owned(admitted));
    }
    *task.admitted.lock() =
        shown.iter().map(|(key, admitted)| (key.to_owned(), admitted.to_owned())).collect();
    Ok(shown)
}
