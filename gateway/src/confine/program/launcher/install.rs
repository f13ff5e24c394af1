//! The confined step that installs packages. Install scripts run here and nowhere else.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ic_config::SandboxConfig;
use ic_sandbox::Launch;

use super::super::places::{MAX_LINKS, Places};
use super::super::search::Search;
use super::super::toolchain::Toolchain;
use super::super::{Clients, step};
use super::form::{Form, Installer};
use super::{hosts, store};
use crate::confine::egress::{Egress, Owner, Unlisted};
use crate::confine::{Grants, certificate_files, inherited, real, to_env};
use crate::registries::{self, Registry};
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
    /// Without credentials.
    pub(super) async fn registry(&self) -> Result<Registry, String> {
        let (gateway, ecosystem) = (self.server.gateway(), self.form.installer.ecosystem());
        let (clients, loaded) = (Clients::new(&gateway.site, self.search.clone()), gateway.loaded());
        let (settings, variable) = (&loaded.settings.registries, self.variable.as_deref());
        let mut registry = registries::find(ecosystem, settings, variable, &clients, &self.installer).await?;
        for url in registry.urls_mut() {
            let _ = url.set_username("").and(url.set_password(None));
        }
        Ok(registry)
    }

    /// Fills the new `folder`, and returns the interpreter that it is for.
    pub(super) async fn install(&self, registry: &Registry, folder: &Path) -> Result<PathBuf, String> {
        let Self { server, form, .. } = self;
        let scratch = store::scratch_for(folder);
        for folder in [folder, &scratch] {
            fs::create_dir(folder).map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
        }
        let rules = hosts::survey(server, form.installer.ecosystem(), registry, &form.packages).await?;
        let egress = Egress::new(Owner::of_server(server), rules, Unlisted::NotRegistry);
        let mut launch = self.prepare(folder, &scratch, &egress).await?;
        let installer = launch.program.clone();
        let mut run = async |program: &Path, args: &[&[&str]]| {
            (launch.program, launch.args) = (program.into(), args.concat().iter().map(Into::into).collect());
            let began = std::time::Instant::now();
            let refusal = || egress.refusal_since(began).map(|text| format!(" [SANDBOX BLOCKED] {text}"));
            step::run(&launch, Some(&egress)).await.map_err(|error| error + &refusal().unwrap_or_default())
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
    async fn prepare(&self, folder: &Path, scratch: &Path, egress: &Egress) -> Result<Launch, String> {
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
        // Each client has its own variable for a company's roots.
        if let Some(roots) = site.environment.get("SSL_CERT_FILE") {
            for name in ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"] {
                variables.entry(name.into()).or_insert_with(|| roots.into());
            }
        }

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

fn source_flags(installer: Installer, Registry { url, scopes, extras }: &Registry) -> Vec<String> {
    let main = if installer == Installer::Npm { "registry" } else { "index-url" };
    let scopes = scopes.iter().map(|(scope, url)| format!("--{scope}:registry={url}"));
    let extras = extras.iter().map(|url| format!("--extra-index-url={url}"));
    scopes.chain(extras).chain([format!("--{main}={url}")]).collect()
}
