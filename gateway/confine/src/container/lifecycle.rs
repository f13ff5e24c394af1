//! Creates, starts and removes one container in a task of its own, so that no cancellation leaks it.

use std::sync::Arc;

use anyhow::{Context, Result};
use ic_docker::{Container, Engine, Error, Exit, Spec};
use ic_sandbox::START_FAILED;
use ic_session::Session;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::folder::{self, ContainerFolder};

/// How it exited, and what the bridge or its loader said if that failed.
type Ending = (Exit, String);

pub(crate) struct Lifecycle {
    wanted: Option<oneshot::Sender<()>>,
    task: Option<JoinHandle<Option<Result<Ending, Error>>>>,
}

impl Lifecycle {
    /// Meanwhile, what killed gateways left behind is swept up.
    pub(crate) fn begin(session: &Session, engine: Engine, spec: Spec, folder: Arc<ContainerFolder>) -> Self {
        let (wanted, unwanted) = oneshot::channel();
        let tracked = session.track_process();
        let task = tokio::spawn(async move {
            let (ending, ()) = tokio::join!(live(&engine, &spec, unwanted), sweep(&engine, &folder));
            drop((folder, tracked));
            ending
        });
        Self { wanted: Some(wanted), task: Some(task) }
    }

    /// Waits until the container has exited and been removed. It may be cancelled and called again.
    pub(crate) async fn ended(&mut self) -> Result<Ending> {
        let ending = self.task.as_mut().context("the container has ended")?.await;
        self.task = None;
        Ok(ending?.context("the container was removed")??)
    }

    pub(crate) async fn end(&mut self) {
        self.wanted = None;
        let _ = self.ended().await;
    }
}

/// `None` if it was cut short.
async fn live(
    engine: &Engine,
    spec: &Spec,
    unwanted: oneshot::Receiver<()>,
) -> Option<Result<Ending, Error>> {
    let container = match engine.create(spec).await {
        Ok(container) => container,
        Err(error) => return Some(Err(error)),
    };
    let ending = tokio::select! {
        biased;
        _ = unwanted => None,
        ending = run(&container) => Some(ending),
    };
    if let Err(error) = container.remove().await {
        tracing::warn!("{error}; the next start removes it");
    }
    ending
}

async fn run(container: &Container) -> Result<Ending, Error> {
    container.start().await?;
    let exit = container.wait().await?;
    // The loader exits with 127, and a runtime that cannot execute it with 1 or 255.
    let may_be_ours = [1, START_FAILED, 126, 127, 255].contains(&exit.code);
    Ok((exit, if may_be_ours { container.last_words().await } else { format!("exit code {}", exit.code) }))
}

async fn sweep(engine: &Engine, own: &ContainerFolder) {
    // If the engine fails, the container's own start says so.
    if let Ok(count) = engine.sweep(folder::is_abandoned).await {
        own.sweep_beside();
        if count > 0 {
            tracing::info!("containers that an earlier gateway left behind, now removed: {count}");
        }
    }
}
