//! Puts the package gate on one sandbox's way out.

mod desk;
mod processes;

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use desk::Desk;
use hyper::Request;
use ic_config::Network;
use ic_mitm::{Answer, Body, HostRules, Interceptor, Opening, Origin, Scheme, Target};
use ic_registry::{PackageGate, Watcher};
use tokio::sync::OnceCell;

use super::agent::Setup;
use super::{Outbound, certificates};
use crate::confine::Variables;
use crate::confine::egress::{Owner, rules_of};
use crate::gateway::Gateway;
use crate::registries::{self, Asking, Finder, Found, Source};
use crate::servers::Server;

const CLIENTS: [&str; 11] =
    ["npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "uv", "uvx", "pipx", "cargo"];
/// Names that no public registry can have or link to (RFC 6761).
const RESERVED: [&str; 4] = ["localhost", "test", "example", "invalid"];

pub(crate) struct Packages {
    desk: Arc<Desk>,
    /// What was known when the sandbox started.
    first: Stage,
    /// Takes over once the clients that had not been asked by then have answered.
    complete: OnceCell<Stage>,
    /// Origins that another interceptor has.
    taken: Vec<Origin>,
    /// The sandbox's processes have it in their environment.
    sandbox_id: String,
}

struct Stage {
    found: Vec<Found>,
    gate: PackageGate,
    watcher: Arc<Watcher>,
}

impl Outbound {
    pub(super) async fn add_agents_packages(&mut self, setup: &Setup<'_>) -> Result<()> {
        let owner = Owner::of_agent(setup.gateway, setup.program);
        self.add_packages(owner, setup.rules.clone(), Some(setup.folder)).await?;
        let Some(packages) = self.packages.clone() else { return Ok(()) };
        // A sandbox reaches only those ports of the host's loopback that are known when it starts.
        packages.first.gate.discover_among(|origin| is_loopback(&origin.target.host())).await;
        self.summaries.push(Box::new(move || packages.desk.summary()));
        Ok(())
    }

    /// A server's registries stay as closed as any other host, and are gated once they are opened.
    ///
    /// `program` is what runs. If it is itself a package client, it is pointed at them through `folder`.
    pub(crate) async fn add_servers_packages(
        &mut self,
        server: &Arc<Server>,
        env: &Variables,
        program: &Path,
        folder: &Path,
    ) -> Result<()> {
        let Some(sandbox) = server.config.sandbox.as_ref().filter(|it| it.network != Network::Off) else {
            return Ok(());
        };
        let is_client = CLIENTS.iter().any(|name| program.ends_with(name));
        self.add_packages(
            Owner::of_server(server),
            rules_of(sandbox).map_err(|it| anyhow!(it))?,
            is_client.then_some(folder),
        )
        .await?;
        self.variables.retain(|name, _| !env.contains_key(name));
        self.entry_variables = env.clone();
        Ok(())
    }

    /// With a `folder`, the sandbox's clients are also pointed at the user's registries.
    async fn add_packages(&mut self, owner: Owner, rules: HostRules, folder: Option<&Path>) -> Result<()> {
        if !owner.gateway.loaded().settings.packages.enabled {
            return Ok(());
        }
        let found =
            find(&owner.gateway, if folder.is_some() { Asking::Customised } else { Asking::Nobody }).await;
        if let Some(folder) = folder {
            let cannot = || format!("cannot write the package clients' settings in {}", folder.display());
            let pointers = registries::point_clients(&found, folder, &owner.gateway.site.workspace);
            self.variables.extend(pointers.with_context(cannot)?);
        }
        let packages = self.add_gate(owner, rules, found).map_err(|reason| anyhow!(reason))?;
        self.variables.insert(processes::VARIABLE.into(), packages.sandbox_id.clone());
        Ok(())
    }

    /// Gates these registries, whether or not `packageInstall` is enabled.
    pub(crate) fn add_gate(
        &mut self,
        owner: Owner,
        rules: HostRules,
        found: Vec<Found>,
    ) -> Result<Arc<Packages>, String> {
        let desk = Arc::new(Desk::new(owner, rules));
        let (first, secrets) = Stage::new(&desk, found)?;
        self.model_keys.lock().extend(secrets);
        let taken = self.interceptors.iter().flat_map(|other| other.origins()).collect();
        let sandbox_id = uuid::Uuid::new_v4().simple().to_string();
        let packages = Arc::new(Packages { desk, first, complete: OnceCell::new(), taken, sandbox_id });
        self.interceptors.push(packages.clone());
        let _ = self.gate_for_swaps.set(packages.clone());
        Ok(self.packages.insert(packages).clone())
    }
}

async fn find(gateway: &Gateway, asking: Asking) -> Vec<Found> {
    let loaded = gateway.loaded();
    let found = Finder::of_user(&gateway.site, &loaded.settings.packages, &loaded.servers).all(asking).await;
    // The sandbox is not pointed at a registry that is unknown, so an ecosystem is never left with none in silence.
    let is_ungated = |own: &Found| registries::unknown(&found).any(|it| it == own.client.ecosystem());
    for own in found.iter().filter(|own| own.source == Source::Client || is_ungated(own)) {
        if let Some(problem) = own.problem() {
            let (name, fix) = (own.client.name(), registries::how_to_name(own.client.ecosystem()));
            tracing::warn!("{name}'s registries are not known, as {}; {fix}", gateway.sanitise(problem));
        }
    }
    found
}

impl Stage {
    fn new(desk: &Arc<Desk>, found: Vec<Found>) -> Result<(Self, Vec<String>), String> {
        let gateway = &desk.owner.gateway;
        let dialer = certificates::dialer(&gateway.site.environment, &Variables::new());
        let (registries, secrets) = gateway.loaded().gates.open(gateway, &found, dialer)?;
        let gate = PackageGate::new(&registries, desk.clone());
        let watcher = Arc::new(Watcher::new(&gate, desk.rules.clone()));
        Ok((Self { found, gate, watcher }, secrets))
    }
}

impl Packages {
    fn stage(&self) -> &Stage {
        self.complete.get().unwrap_or(&self.first)
    }

    /// Finds out whatever could show `target` to be a registry's. Until this succeeds, it must not be tunnelled.
    pub(crate) async fn learn(&self, target: &Target) -> Result<(), String> {
        let is_public = !is_local(&target.host());
        let could_name_it =
            |found: &Found| found.is_unasked() && (is_public || found.source == Source::Client);
        if self.first.found.iter().any(could_name_it) {
            let complete = async {
                let found = find(&self.desk.owner.gateway, Asking::Everyone).await;
                Stage::new(&self.desk, found).map(|(stage, _)| stage)
            };
            self.complete.get_or_try_init(|| complete).await?;
        }
        let origins = self.origins();
        let could_link_to_it = is_public || origins.iter().any(|origin| is_local(&origin.target.host()));
        if could_link_to_it && !self.covers(target) {
            self.stage().gate.discover().await;
        }
        Ok(())
    }

    /// Who is to inspect a connection to an allowed host, if that may be a registry which is not known.
    pub(crate) async fn watch(&self, opening: &Opening) -> Option<Arc<Watcher>> {
        let Stage { found, watcher, .. } = self.stage();
        let has_failed = found.iter().any(|found| found.problem().is_some());
        let workspace = self.desk.owner.gateway.site.workspace.clone();
        let (origin, port, sandbox) = (opening.origin.clone(), opening.client_port, self.sandbox_id.clone());
        let may_be_registry = move || {
            let hides_a_client = || {
                processes::is_installing(&sandbox, port) || (has_failed && !processes::is_in_sight(&sandbox))
            };
            registries::named_by_project(&workspace, 0).iter().any(|named| *named.origin() == origin)
                || (origin.scheme == Scheme::Https && hides_a_client())
        };
        let is_watched =
            watcher.recognises(opening) || tokio::task::spawn_blocking(may_be_registry).await.unwrap_or(true);
        is_watched.then(|| watcher.clone())
    }

    /// For a request to a host that another interceptor has, which may be a registry too.
    pub(crate) fn watcher(&self) -> &Watcher {
        &self.stage().watcher
    }

    /// Whether an intercepted target is the gate's.
    pub(crate) fn covers(&self, target: &Target) -> bool {
        let is_same = |origin: &Origin| {
            let own = &origin.target;
            own == target
                || (own.port() == target.port() && is_loopback(&own.host()) && is_loopback(&target.host()))
        };
        self.origins().iter().any(is_same) && !self.taken.iter().any(is_same)
    }

    /// What to add to the refusal of an unlisted host, if it may be a registry that is not known.
    pub(crate) fn hint(&self) -> Option<String> {
        let unknown: Vec<_> = registries::unknown(&self.stage().found).collect();
        let fix = registries::how_to_name(*unknown.first()?);
        let names: Vec<_> = unknown.iter().map(|ecosystem| ecosystem.name()).collect();
        let like = if names.len() > 1 { ", or its like" } else { "" };
        Some(format!("No registry is known for {}; if this is one, {fix}{like}.", names.join(", ")))
    }

    /// The versions that were kept from the sandbox, and why.
    pub(crate) fn held(&self) -> Option<String> {
        self.desk.held()
    }

    /// The gate's last refusal of a request, in full.
    pub(crate) fn last_refusal(&self) -> Option<String> {
        self.desk.last_refusal()
    }
}

impl Interceptor for Packages {
    /// The file hosts that the first stage has learnt of stay its own until the complete one knows them too.
    fn origins(&self) -> Vec<Origin> {
        self.complete.get().into_iter().chain([&self.first]).flat_map(|stage| stage.gate.origins()).collect()
    }

    fn handle<'a>(&'a self, origin: &'a Origin, request: Request<Body>) -> Answer<'a> {
        let complete = self.complete.get().filter(|stage| stage.gate.origins().contains(origin));
        complete.unwrap_or(&self.first).gate.handle(origin, request)
    }

    fn allows_encoded_slash(&self) -> bool {
        true
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(host: &str) -> bool {
    address(host)
        .map_or(host == "localhost" || host.ends_with(".localhost"), |it| it.to_canonical().is_loopback())
}

/// An address or a reserved name. No client's built-in registry is one, or links to one.
fn is_local(host: &str) -> bool {
    address(host).is_some() || host.rsplit('.').next().is_some_and(|end| RESERVED.contains(&end))
}
