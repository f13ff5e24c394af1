//! Creates, runs and removes a container, and removes abandoned ones.

use std::collections::HashMap;

use bollard::Docker;
use bollard::errors::Error as Api;
use bollard::models::{ContainerCreateBody, ContainerSummaryStateEnum as ContainerState};
use bollard::query_parameters::{
    CreateContainerOptions, ListContainersOptions, LogsOptions, RemoveContainerOptions,
};
use futures_util::StreamExt;
use futures_util::future::join_all;

use crate::error::{is_not_found, plain};
use crate::spec::OWNER_LABEL;
use crate::{Engine, Error, Spec};

const MAX_SWEPT: usize = 64;

/// A created container. Dropping this does not remove it; [`Container::remove`] or [`Engine::sweep`] does.
#[derive(Clone)]
pub struct Container {
    api: Docker,
    id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    pub code: i32,
    /// It failed, and the kernel had killed one of its processes for memory.
    pub out_of_memory: bool,
}

impl Engine {
    pub async fn create(&self, spec: &Spec) -> Result<Container, Error> {
        let remaps_users = self.has_security_option("name=userns");
        // The paths that an engine masks by default depend on its version and its machine. The only way to learn
        // them is to create a container and inspect it.
        let probe = self.create_named(format!("{}-probe", spec.name), spec.to_probe(remaps_users)?).await?;
        let inspected = self.api.inspect_container(&probe.id, None).await;
        probe.remove().await?;
        let defaults = inspected.map_err(Error::during("say which paths it masks"))?.host_config;
        self.create_named(spec.name.clone(), spec.to_api(remaps_users, defaults.unwrap_or_default())?).await
    }

    async fn create_named(&self, name: String, body: ContainerCreateBody) -> Result<Container, Error> {
        let options = CreateContainerOptions { name: Some(name), ..Default::default() };
        let created = self.api.create_container(Some(options), body).await;
        Ok(Container { api: self.api.clone(), id: created.map_err(Error::during("create a container"))?.id })
    }

    /// Removes our containers for which `is_abandoned(owner, is_running)` holds, and counts them.
    pub async fn sweep(&self, is_abandoned: impl Fn(&str, bool) -> bool) -> Result<usize, Error> {
        let filters = Some(HashMap::from([("label".into(), vec![OWNER_LABEL.into()])]));
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let listed =
            self.api.list_containers(Some(options)).await.map_err(Error::during("list containers"))?;
        let abandoned = listed.into_iter().filter_map(|listed| {
            let is_running = matches!(listed.state, Some(ContainerState::RUNNING | ContainerState::PAUSED));
            is_abandoned(listed.labels?.get(OWNER_LABEL)?, is_running).then_some(listed.id?)
        });
        let remove = async |id| Container { api: self.api.clone(), id }.remove().await;
        Ok(join_all(abandoned.take(MAX_SWEPT).map(remove)).await.iter().flatten().count())
    }
}

impl Container {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub async fn start(&self) -> Result<(), Error> {
        self.api.start_container(&self.id, None).await.map_err(Error::during("start the container"))
    }

    /// Waits until it is not running, so call it after [`Container::start`].
    pub async fn wait(&self) -> Result<Exit, Error> {
        const STEP: &str = "say how the container ended";
        let code = match self.api.wait_container(&self.id, None).next().await {
            Some(Ok(response)) => response.status_code,
            Some(Err(Api::DockerContainerWaitError { code, .. })) => code,
            Some(Err(error)) => return Err(Error::during(STEP)(error)),
            None => return Err(Error::Refused { step: STEP, cause: "it hung up".into() }),
        };
        Ok(Exit { code: code as i32, out_of_memory: code != 0 && self.met_its_memory_limit().await })
    }

    async fn met_its_memory_limit(&self) -> bool {
        let inspected = self.api.inspect_container(&self.id, None).await;
        inspected.ok().and_then(|inspected| inspected.state?.oom_killed) == Some(true)
    }

    /// The end of what the first process wrote to the engine, as one line.
    pub async fn last_words(&self) -> String {
        const LINES: usize = 5;
        let options =
            LogsOptions { stdout: true, stderr: true, tail: LINES.to_string(), ..Default::default() };
        let lines = self.api.logs(&self.id, Some(options)).take(LINES).collect::<Vec<_>>().await;
        plain(&lines.iter().flatten().map(ToString::to_string).collect::<String>())
    }

    /// Kills it if it runs. Its anonymous volumes go with it.
    pub async fn remove(&self) -> Result<(), Error> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        match self.api.remove_container(&self.id, Some(options)).await {
            Err(error) if !is_not_found(&error) => Err(Error::during("remove the container")(error)),
            _ => Ok(()),
        }
    }
}
