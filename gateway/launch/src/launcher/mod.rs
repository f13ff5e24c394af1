//! Stands in for `npx`, `uvx` and `pipx run`: installs the package apart, then runs it with no launcher.

mod form;
mod install;
mod node_modules;
mod store;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use ic_confine::{PathTrust, Program, Search, Toolchain, is_program, real_path};
use ic_egress::{PackageClient, registries_setting};
use ic_session::{InstallEvent, InstallStep};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::json;
use uuid::Uuid;

use self::form::{Installer, LauncherCommand};
use self::install::InstallJob;
use self::store::{Install, InstallLock, InstallRecord, PackageFolder};
use crate::command::ServerCommand;
use crate::workload::Workload;

/// For an install, and again for the wait while another gateway makes it.
const INSTALL_WAIT: Duration = Duration::from_secs(600);
const REFRESH_AFTER: SignedDuration = SignedDuration::from_hours(24);

/// The install that this process took from each package folder. It keeps to it, so that a restart or a one-call
/// instance runs the same code as the server before it.
static TAKEN: Mutex<BTreeMap<PathBuf, Arc<Install>>> = Mutex::new(BTreeMap::new());

/// A launcher's command line that is understood.
pub(crate) struct Launcher {
    job: InstallJob,
    packages: PackageFolder,
}

impl Launcher {
    /// `None` if the form is unknown, or if the only installer is one that a sandbox could have changed.
    pub(crate) fn recognise(
        workload: &Workload,
        command: ServerCommand,
        places: &PathTrust,
        search: &Search,
    ) -> Option<Self> {
        let session = &workload.owner.session;
        let launcher = Path::new(command.name).file_name()?.to_str()?;
        let form = LauncherCommand::parse(launcher, command.args)?;
        let mut search = search.clone();
        let path = if command.name.contains('/') {
            Some(command.cwd.join(command.name))
        } else {
            search.find(launcher)
        };
        let beside = path.as_deref().and_then(Path::parent);
        let is_trusted = |path: &PathBuf| is_program(path) && places.follow(path).trusted;
        search = search.trusted(places);
        let find = |name: &str| {
            let found = beside.map(|folder| command.cwd.join(folder).join(name)).filter(is_trusted);
            found.or_else(|| search.find(name).filter(is_trusted))
        };
        let python = |name: &str| match name.contains('/') {
            true => Some(command.cwd.join(name)).filter(is_trusted),
            false => search.find(name).or_else(|| search.find(&format!("python{name}"))).filter(is_trusted),
        };
        let python = || python(form.python.as_deref().unwrap_or("python3"));
        let (installer, interpreter) = match form.installer {
            Installer::Npm => (find("npm")?, Some(find("node")?)),
            Installer::Uv => (find("uv")?, python()),
            Installer::Pip => (python()?, None),
        };

        let ecosystem = form.installer.client().ecosystem();
        // The variables of either Python client count, whichever installs.
        let clients = if form.installer == Installer::Npm {
            &[PackageClient::Npm][..]
        } else {
            &[PackageClient::Uv, PackageClient::Pip]
        };
        let in_entry =
            |client: &PackageClient| client.variable(|name| command.env.get(name).map(String::as_str));
        let in_gateway =
            |client: &PackageClient| client.variable(|name| session.location.environment.get(name));
        let variable = clients.iter().find_map(in_entry).or_else(|| clients.iter().find_map(in_gateway));
        let configuration = session.configuration();
        let written = registries_setting(&configuration.settings.packages, ecosystem).unwrap_or_default();
        let registry = written.iter().find(|it| it.name.is_none()).map(|it| it.url.as_str()).or(variable);
        // A native module works with one version of Node only.
        let node = interpreter.as_deref().filter(|_| form.installer == Installer::Npm).map(real_path);
        let node = node.as_deref().map(Path::to_string_lossy);
        let identity = json!([ecosystem.name(), form.specs(), form.python, registry, node]);
        let packages =
            PackageFolder::new(&session.location.home, &form.packages[0].name, &identity.to_string());
        let variable = variable.map(str::to_owned);
        Some(Self {
            job: InstallJob { workload: workload.clone(), form, installer, interpreter, search, variable },
            packages,
        })
    }

    pub(crate) async fn resolve(
        self,
        cwd: &Path,
        mut toolchain: Toolchain<'_>,
        holds_secrets: bool,
    ) -> Result<Program> {
        let InstallJob { form, interpreter, .. } = &self.job;
        let taken = TAKEN.lock().get(&self.packages.0).filter(|install| install.is_intact()).cloned();
        // An agent can write the project's `node_modules`, so code from there is never handed a secret.

        let may_be_local = form.installer == Installer::Npm && taken.is_none() && !holds_secrets;
        let (bin, name, install) = match may_be_local.then(|| node_modules::in_project(form, cwd)).flatten() {
            Some((bin, name)) => {
                self.record(InstallStep::FromProject { folder: &bin.to_string_lossy() }).await?;
                (bin, name, None)
            }
            None => {
                let install = if let Some(install) = taken { install } else { self.take().await? };
                let (bin, name) = match (form.installer, &form.command) {
                    (Installer::Uv | Installer::Pip, Some(name)) => {
                        (install.folder.join("venv/bin"), name.clone())
                    }
                    _ => {
                        let modules = install.folder.join("node_modules");
                        (modules.join(".bin"), node_modules::command_of(form, &modules)?)
                    }
                };
                (bin, name, Some(install))
            }
        };

        if let Some(interpreter) = install.as_ref().map(|it| &it.record.interpreter).or(interpreter.as_ref())
        {
            let interpreter = toolchain.add_program(interpreter, true).await?;
            toolchain.prefer(&interpreter);
        }
        toolchain.put_first_on_path(&bin);
        // A command that the packages lack is looked for on PATH, but only if the entry itself names it.
        let own = Some(bin.join(&name)).filter(|path| path.is_file());
        let named_apart =
            form.command.is_some() && (form.installer == Installer::Npm || name != form.packages[0].name);
        let path = own.clone().or_else(|| toolchain.locate(&name, cwd).filter(|_| named_apart));
        let path = path.with_context(|| format!("`{}` has no command `{name}`", form.packages[0].spec))?;
        // Links and `#!` lines inside an installed package are not trusted, so they open nothing of the user's.
        let path = toolchain.add_program(&path, own.is_none() || install.is_none()).await?;
        toolchain.add_arguments(&form.args, cwd).await?;
        let installed = install.map(|install| install.folder.clone());
        Ok(Program { installed, ..toolchain.into_program(path, form.args.clone()) })
    }

    /// The current install, made now if there is none. A stale one is used, and refreshed for the next start.
    async fn take(&self) -> Result<Arc<Install>> {
        let install = match self.packages.current() {
            Some(install) => install,
            None => self
                .update()
                .await
                .with_context(|| format!("`{}` cannot be installed", self.job.form.specs().join(" ")))?,
        };
        if self.is_stale(&install) {
            let this = Self { job: self.job.clone(), packages: self.packages.clone() };
            tokio::spawn(async move { this.update().await.map(drop) });
        }
        let install = Arc::new(install);
        TAKEN.lock().insert(self.packages.0.clone(), install.clone());
        Ok(install)
    }

    fn is_stale(&self, install: &Install) -> bool {
        !self.job.form.is_pinned()
            && Timestamp::now().duration_since(install.record.checked).abs() > REFRESH_AFTER
    }

    async fn update(&self) -> Result<Install> {
        let on_disk =
            |error: std::io::Error| anyhow!("cannot write in {}: {error}", self.packages.0.display());
        let late = |what: &str| anyhow!("{what} took more than {} s", INSTALL_WAIT.as_secs());
        let lock = tokio::time::timeout(INSTALL_WAIT, self.packages.lock()).await;
        let lock = lock.map_err(|_| late("another gateway's install"))?.map_err(on_disk)?;
        let previous = match self.packages.current() {
            Some(install) if !self.is_stale(&install) => return Ok(install),
            stale => stale,
        };
        let outcome = tokio::time::timeout(INSTALL_WAIT, self.install(&lock)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(late("it")));
        if outcome.is_err()
            && let Some(Install { record, .. }) = &previous
        {
            // An offline machine tries once a day, not at every start.
            let _ = lock.commit(&InstallRecord { checked: Timestamp::now(), ..record.clone() }).await;
        }
        lock.sweep().await;
        if let Err(error) = outcome {
            let error = self.job.workload.owner.session.sanitise(&format!("{error:#}"));
            self.record(InstallStep::InstallFailed { detail: &error }).await?;
            bail!(error);
        }
        let install = self.packages.current().context("it was removed as soon as it was made")?;
        self.record(InstallStep::Installed { folder: &install.folder.to_string_lossy() }).await?;
        Ok(install)
    }

    async fn install(&self, lock: &InstallLock<'_>) -> Result<()> {
        let (id, registry) = (Uuid::new_v4(), self.job.registry().await?);
        let url = registry.unnamed().next().map(url::Url::as_str).unwrap_or_default();
        self.record(InstallStep::Install { registry: url }).await?;
        let (name, specs) = (&self.job.workload.owner.name, self.job.form.specs().join(" "));
        tracing::info!("server `{name}`: installing {specs} from {url}");
        let interpreter = self.job.install(&registry, &self.packages.folder(id)).await?;
        let record = InstallRecord { id, checked: Timestamp::now(), interpreter };
        lock.commit(&record).await.context("it cannot be saved")
    }

    async fn record(&self, step: InstallStep<'_>) -> Result<()> {
        let InstallJob { workload, form, .. } = &self.job;
        let ecosystem = form.installer.client().ecosystem();
        Ok(workload.owner.record(&InstallEvent { step, ecosystem, packages: &form.specs() }).await?)
    }
}
