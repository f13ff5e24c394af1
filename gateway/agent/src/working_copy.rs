//! What is done to the workspace before and after a job.

use anyhow::Result;

use crate::docker::Docker;
use crate::job::Job;
use crate::running_agent::supervise;
use crate::signals::Signals;

/// See [`supervise`].
pub(crate) async fn run_job(job: &Job<'_>, docker: Option<&Docker>, signals: &mut Signals) -> Result<i32> {
    supervise(job, docker, signals).await
}
