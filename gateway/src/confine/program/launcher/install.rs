//! The confined step that installs packages. Install scripts run here and nowhere else.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ic_config::SandboxConfig;
use ic_mitm::HostRules;
use ic_sandbox::Launch;

use super::super::places::{MAX_LINKS, Places};
use super::super::search::Search;
use super::super::toolchain::Toolchain;
use super::super::{Clients, step};
use super::form::{Form, Installer};
use super::store;
use crate::confine::egress::{Egress, Extras, Owner, Unlisted};
use crate::confine::{Grants, Variables, certificate_files, inherited, real, to_env};
use crate::outbound::Outbound;
use crate::registries::{Finder, Found, give_npm_extra_roots_only};
use crate::servers::Server;

/// Settings outside the user's home that may hold a registry's password.
const SYSTEM_SETTINGS: [&str; 6] =
    ["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/etc/pip.conf", "/etc/xdg/pip", "/etc/uv"];

/// What to install, and with what.
#[derive(Clone)]
pub(super) struct Job {
    pub(super) server: Arc<Server>,
    pub(super) form: Form,
    /// `npm`, `uv`, or the Python whose pip is used.
    pub(super) installer: PathBuf,
    /// The Node, or the Python that is found first.
    pub(super) interpreter: Option<PathBuf>,
    /// Trusted folders only.
    pub(super) search: Search,
    /// The registry that a variable names.
    pub(super) variable: Option<String>,
}

impl Job {
    pub(super) async fn registry(&self) -> Result<Found, String> {
        let (site, loaded) = (&self.server.gateway().site, self.server.gateway().loaded());
        let clients = Clients::new(site, self.search.clone());
        let finder = Finder { site, settings: &loaded.settings.packages, clients };
        finder.of_installer(self.form.installer.client(), &self.installer, self.variable.as_deref()).await
    }

    /// Fills the new `folder` through the package gate, and returns the interpreter that it is for.
    pub(super) async fn install(&self, registry: &Found, folder: &Path) -> Result<PathBuf, String> {
        let (server, scratch) = (&self.server, store::scratch_for(folder));
        for folder in [folder, &scratch] {
            fs::create_dir(folder).map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
        }
        let (mut outbound, no_hosts) = (Outbound::default(), HostRules::default());
        let gate = outbound.add_gate(Owner::of_server(server), no_hosts.clone(), vec![registry.clone()])?;
        let (interceptors, certificates) =
            outbound.install(&server.gateway().site, &scratch).map_err(|error| format!("{error:#}"))?;
        let extras = Extras { interceptors, ..Extras::default() };
        let egress = Egress::with_extras(Owner::of_server(server), no_hosts, Unlisted::NotRegistry, extras);
        let launch = self.prepare(folder, &scratch, &egress, certificates).await?;
        let outcome = self.run(launch, &egress, registry, folder).await;

        let held = gate.held();
        if let Some(held) = held.as_ref().filter(|_| outcome.is_ok()) {
            tracing::warn!("server `{}` was installed without these versions: {held}", server.config.name);
        }
        let refusal = gate.last_refusal().or(held.map(|held| format!("It held back {held}")));
        outcome.map_err(|error| {
            error + &refusal.map(|text| format!(" [PACKAGE GATE] {text}")).unwrap_or_default()
        })
    }

    async fn run(
        &self,
        mut launch: Launch,
        egress: &Egress,
        registry: &Found,
        folder: &Path,
    ) -> Result<PathBuf, String> {
        let form = &self.form;
        let installer = launch.program.clone();
        let mut run = async |program: &Path, args: &[&[&str]]| {
            (launch.program, launch.args) = (program.into(), args.concat().iter().map(Into::into).collect());
            let began = std::time::Instant::now();
            let refusal = || egress.refusal_since(began).map(|text| format!(" [SANDBOX BLOCKED] {text}"));
            step::run(&launch, Some(egress)).await.map_err(|error| error + &refusal().unwrap_or_default())
        };

        let (specs, sources) = (form.specs(), source_flags(form.installer, registry));
        let sources: Vec<_> = sources.iter().map(String::as_str).collect();
        if form.installer == Installer::Npm {
            let flags = ["install", "--prefix=.", "--no-audit", "--no-fund", "--no-update-notifier"];
            run(&installer, &[&flags, &["--loglevel=error", "--globalconfig=/dev/null"], &sources, &specs])
                .await?;
            return self.interpreter.clone().ok_or_else(|| "`node` was not found".into());
        }
        let python = folder.join("venv/bin/python");
        if form.installer == Installer::Uv {
            let wanted = form.python.as_ref().map(|python| format!("--python={python}"));
            run(&installer, &[&["venv", "--quiet", "--no-project", "venv"], wanted.as_deref().as_slice()])
                .await?;
        } else {
            run(&installer, &[&["-m", "venv", "venv"]]).await?;
        }
        // Read before any package's code has run, so the links can be believed. The first that leaves the
        // install is kept, since those beyond it must stay in sight too.
        let hops = std::iter::successors(Some(python.clone()), |link| {
            Some(link.parent()?.join(link.read_link().ok()?))
        });
        let interpreter = hops.take(MAX_LINKS).find(|hop| !hop.starts_with(folder));
        let interpreter = interpreter.ok_or("the new virtualenv has no link to its Python")?;
        if form.installer == Installer::Uv {
            let flags =
                ["pip", "install", "--quiet", "--python=venv", "--compile-bytecode", "--link-mode=copy"];
            run(&installer, &[&flags, &sources, &specs]).await?;
        } else {
            run(&python, &[&["-m", "pip", "install", "--quiet", "--no-input"], &sources, &specs]).await?;
        }
        Ok(interpreter)
    }

    /// A launch of the installer that can write the two folders, and read nothing of the user's but its toolchain.
    async fn prepare(
        &self,
        folder: &Path,
        scratch: &Path,
        egress: &Egress,
        certificates: Variables,
    ) -> Result<Launch, String> {
        let (site, places) = (&self.server.gateway().site, Places::of(&self.server));
        let clients = Clients::new(site, self.search.clone());
        let mut toolchain = Toolchain::new(&places, &clients, self.search.clone());
        if let Some(interpreter) = &self.interpreter {
            let interpreter = toolchain.add_program(interpreter, true).await?;
            toolchain.prefer(&interpreter);
        }
        let installer = toolchain.add_program(&self.installer, true).await?;
        let mut program = toolchain.into_program(installer, Vec::new());

        let mut variables = inherited(site);
        variables.extend(program.variables);
        let mut set = |name: &str, value: &str| variables.insert(name.into(), value.into());
        set("HOME", &scratch.to_string_lossy());
        set("TMPDIR", &scratch.to_string_lossy());
        set("PIP_CONFIG_FILE", "/dev/null");
        set("PIP_DISABLE_PIP_VERSION_CHECK", "1");
        set("UV_NO_CONFIG", "1");
        set("UV_PYTHON_DOWNLOADS", "never");
        if self.form.installer == Installer::Uv {
            let pythons = places.user_home.join(".local/share/uv/python");
            set("UV_PYTHON_INSTALL_DIR", &pythons.to_string_lossy());
            program.readable.push(pythons);
        }
        variables.extend(certificates);
        give_npm_extra_roots_only(&mut variables);

        let mut deny_read =
            self.server.config.sandbox.as_ref().map(|it| it.deny_read.clone()).unwrap_or_default();
        let beside_node =
            self.interpreter.as_deref().and_then(|it| Some(real(it).parent()?.with_file_name("etc/npmrc")));
        deny_read.extend(
            SYSTEM_SETTINGS.map(PathBuf::from).into_iter().chain(beside_node).filter(|it| it.exists()),
        );
        deny_read.push(site.workspace.clone());
        let config = SandboxConfig { deny_read, ..SandboxConfig::default() };
        let mut grants = Grants::new(site, &self.server.offer().policy, &config, Vec::new());
        grants.let_read(program.readable);
        grants.let_read(certificate_files(&variables));
        let mut confinement = grants.into_confinement([], egress.network());
        confinement.written_by_others =
            std::mem::replace(&mut confinement.write, vec![folder.into(), scratch.into()]);
        Ok(Launch {
            program: program.path,
            args: Vec::new(),
            env: to_env(variables),
            cwd: folder.into(),
            confinement: Some(confinement),
        })
    }
}

fn source_flags(installer: Installer, registry: &Found) -> Vec<String> {
    let (default, extras) = (registry.unnamed().take(1), registry.unnamed().skip(1));
    if installer == Installer::Npm {
        let scopes = registry.named().map(|(scope, url)| format!("--{scope}:registry={url}"));
        return scopes.chain(default.map(|url| format!("--registry={url}"))).collect();
    }
    let extras = extras.map(|url| format!("--extra-index-url={url}"));
    extras.chain(default.map(|url| format!("--index-url={url}"))).collect()
}
