//! The exchanges under way with one server, so that they can be counted and stopped.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::task::{AbortHandle, JoinSet};

/// Each one holds a connection.
pub(crate) const MAX_EXCHANGES: usize = 512;

/// What a task does, if that is ever a reason to stop it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TaskRole {
    Request(u64),
    Listener,
}

#[derive(Default)]
pub(crate) struct Tasks(Mutex<TaskTable>);

#[derive(Default)]
struct TaskTable {
    running: JoinSet<Option<TaskRole>>,
    by_role: HashMap<TaskRole, AbortHandle>,
    stopped: bool,
}

impl Tasks {
    /// Answers and cancellations get room beyond the limit, since they are what ends a request.
    pub(crate) fn is_full(&self, for_request: bool) -> bool {
        let mut table = self.0.lock();
        while let Some(ended) = table.running.try_join_next() {
            if let Ok(Some(role @ TaskRole::Request(_))) = ended {
                table.by_role.remove(&role);
            }
        }
        table.running.len() >= if for_request { MAX_EXCHANGES } else { 2 * MAX_EXCHANGES }
    }

    /// Takes over from any task of the same role.
    pub(crate) fn spawn(&self, role: Option<TaskRole>, task: impl Future<Output = ()> + Send + 'static) {
        let mut table = self.0.lock();
        if table.stopped {
            return;
        }
        let handle = table.running.spawn(async move {
            task.await;
            role
        });
        if let Some(replaced) = role.and_then(|role| table.by_role.insert(role, handle)) {
            replaced.abort();
        }
    }

    pub(crate) fn stop(&self, role: TaskRole) {
        if let Some(task) = self.0.lock().by_role.remove(&role) {
            task.abort();
        }
    }

    pub(crate) fn stop_for_good(&self) {
        *self.0.lock() = TaskTable { stopped: true, ..TaskTable::default() };
    }
}
