//! Finds each package client's registries, from the gateway's settings or from the client itself.

use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use ic_config::{PackageSettings, RegistryEntry, ServerConfig};
use ic_confine::UsersPrograms;
use ic_registry::{Ecosystem, PathTokens};
use ic_session::Location;
use secrecy::ExposeSecret;

use super::client::{ClientSettings, PackageClient};
use super::found::{
    ClientRegistries, KnownRegistry, LookupError, NamedBy, RegistryAddress, how_to_name_registry,
};
use super::{ask, cargo, logins, memory};

/// Which clients are asked if their answer is not remembered. Asking one can take a second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Asking {
    Nobody,
    /// Those whose settings may name a registry.
    Customised,
    Everyone,
}

#[derive(Debug, thiserror::Error)]
#[error("no {} registry is known, as {}; {}", .0, .1, how_to_name_registry(*.0))]
pub struct NoRegistry(Ecosystem, LookupError);

pub struct Finder<'a> {
    pub location: &'a Location,
    pub settings: &'a PackageSettings,
    pub clients: UsersPrograms<'a>,
}

impl<'a> Finder<'a> {
    /// With the clients on the user's PATH, but for those that one of `servers` may write.
    pub fn of_user(location: &'a Location, settings: &'a PackageSettings, servers: &[ServerConfig]) -> Self {
        let sandboxes = servers.iter().filter_map(|server| server.sandbox.as_ref());
        let writable = sandboxes.flat_map(|sandbox| sandbox.allow_write.clone()).collect();
        Self { location, settings, clients: UsersPrograms::of_user(location, writable) }
    }

    pub async fn all(&self, asking: Asking) -> Vec<ClientRegistries> {
        let one = async |client: PackageClient| {
            let program = client.programs().iter().find_map(|name| self.clients.find(name));
            let variable = client.variable(|name| self.location.environment.get(name));
            self.find(client, program, variable, asking).await
        };
        join_all(PackageClient::ALL.map(one)).await
    }

    /// For an install with this very `program`, which needs a default registry.
    pub async fn of_installer(
        &self,
        client: PackageClient,
        program: &Path,
        variable: Option<&str>,
    ) -> Result<ClientRegistries, NoRegistry> {
        let found = self.find(client, Some(program.to_owned()), variable, Asking::Everyone).await;
        if found.unnamed().next().is_some() {
            return Ok(found);
        }
        Err(NoRegistry(client.ecosystem(), found.problem().cloned().unwrap_or(LookupError::NoneNamed)))
    }

    /// The setting, else `variable`, else what the client says.
    ///
    /// Unless the setting decides, the client's further registries count too: without them, a private
    /// package's name would be looked up in a registry where anyone can publish it.
    async fn find(
        &self,
        client: PackageClient,
        program: Option<PathBuf>,
        variable: Option<&str>,
        asking: Asking,
    ) -> ClientRegistries {
        let (inputs, is_installed) =
            (ClientSettings::read(self.location, client, program.as_deref()), program.is_some());
        let with_login = |address: RegistryAddress| {
            let own = variable.and_then(|url| logins::in_text(url, &address.url));
            let authorization = own.or_else(|| logins::find(self.location, &inputs, &address));
            KnownRegistry { authorization, shown: PathTokens::shown(&address.url), address }
        };
        if let Some(written) = registries_setting(self.settings, client.ecosystem()) {
            let entry = |RegistryEntry { url, name, token }: &RegistryEntry| {
                let found = with_login(RegistryAddress::new(url.clone(), name.as_deref()));
                let token = token.as_ref().map(|token| logins::of_token(client, token.expose_secret()));
                KnownRegistry {
                    authorization: token.or_else(|| logins::of_url(url)).or(found.authorization),
                    ..found
                }
            };
            let entries = Some(Ok(written.iter().map(entry).collect()));
            return ClientRegistries { client, source: NamedBy::Setting, entries, is_installed };
        }

        let is_customised = variable.is_some() || inputs.may_name_a_registry();
        let may_ask = asking == Asking::Everyone || (asking == Asking::Customised && is_customised);
        let answer = match &program {
            Some(program) if may_ask => {
                let question = ask::ask(&self.clients, program, &inputs);
                Some(memory::recall_or(self.location, &inputs, question).await)
            }
            Some(_) => memory::recall(self.location, &inputs).map(Ok),
            None if client == PackageClient::Cargo && is_customised => Some(cargo::configured(&inputs)),
            None if variable.is_some() => Some(Ok(Vec::new())),
            None => Some(Err(LookupError::NotInstalled(client.name()))),
        };
        let entries = answer.map(|answer| {
            let mut addresses = answer?;
            if let Some(url) = variable {
                let default = addresses.iter().position(|address| address.name.is_none());
                addresses.splice(default.map_or(0..0, |at| at..at + 1), [RegistryAddress::parse(url, None)?]);
            }
            Ok(addresses.into_iter().map(with_login).collect())
        });
        let source = if is_customised { NamedBy::Client } else { NamedBy::Default };
        ClientRegistries { client, source, entries, is_installed }
    }
}

pub fn registries_setting(settings: &PackageSettings, ecosystem: Ecosystem) -> Option<&[RegistryEntry]> {
    let registries = &settings.registries;
    match ecosystem {
        Ecosystem::Npm => registries.npm.as_deref(),
        Ecosystem::Pypi => registries.pypi.as_deref(),
        Ecosystem::Cargo => registries.cargo.as_deref(),
        Ecosystem::Apt => registries.apt.as_deref(),
    }
}
