//! Reads Cargo's settings, which no stable command of its own prints.

use ic_base::{Document, Format};

use super::client::ClientSettings;
use super::found::{LookupError, RegistryAddress};

pub(crate) const BUILT_IN: &str = "crates-io";
/// A source may be replaced by one that is itself replaced.
const MAX_REPLACEMENTS: usize = 8;

struct Settings<'a>(&'a ClientSettings, Vec<Document>);

/// The mirror of the built-in registry, if there is one, and the named registries. Git indexes are left out.
pub(crate) fn configured(inputs: &ClientSettings) -> Result<Vec<RegistryAddress>, LookupError> {
    let settings = Settings::parse(inputs)?;
    let tables = settings.1.iter().filter_map(|file| file.value_at(&["registries"])?.as_object());
    let from_variables = inputs.variables.iter().filter_map(|(name, _)| {
        Some(name.strip_prefix("CARGO_REGISTRIES_")?.strip_suffix("_INDEX")?.to_lowercase().replace('_', "-"))
    });
    let mut names: Vec<_> = tables.flat_map(|table| table.keys().cloned()).chain(from_variables).collect();
    names.sort();
    names.dedup();
    let named = names.iter().filter_map(|name| Some((settings.index(name)?, Some(name.as_str()))));
    let mirror = settings.mirror().and_then(|name| settings.index(name)).map(|url| (url, None));
    mirror.into_iter().chain(named).map(|(url, name)| RegistryAddress::parse(url, name)).collect()
}

/// The token of the named registry that has this address. The built-in one's is for publishing, and is not read.
pub(crate) fn token(inputs: &ClientSettings, address: &RegistryAddress) -> Option<String> {
    let settings = Settings::parse(inputs).ok()?;
    let name = address.name.as_deref().or_else(|| settings.mirror())?;
    let index = RegistryAddress::parse(settings.index(name)?, None).ok()?;
    let token = settings.get(&["registries", name, "token"])?;
    (index.url.origin() == address.url.origin()).then(|| token.to_owned())
}

/// The variable that stands for a key.
pub(crate) fn variable(key: &[&str]) -> String {
    format!("CARGO_{}", key.join("_")).to_uppercase().replace(['-', '.'], "_")
}

impl<'a> Settings<'a> {
    fn parse(inputs: &'a ClientSettings) -> Result<Self, LookupError> {
        let parse = |file: &ic_config::Source| {
            // A parser's message may quote a token.
            let unreadable = |_| LookupError::NotToml(file.path().to_owned());
            Document::from_source(file.clone(), Format::Toml).map_err(unreadable)
        };
        Ok(Self(inputs, inputs.files.iter().map(parse).collect::<Result<_, _>>()?))
    }

    fn get(&self, key: &[&str]) -> Option<&str> {
        let wanted = variable(key);
        let set = self.0.variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.as_str());
        set.or_else(|| self.1.iter().find_map(|file| file.value_at(key)?.as_str()))
    }

    fn mirror(&self) -> Option<&str> {
        let replacement = |name: &&str| self.get(&["source", name, "replace-with"]);
        std::iter::successors(replacement(&BUILT_IN), replacement).take(MAX_REPLACEMENTS).last()
    }

    fn index(&self, name: &str) -> Option<&str> {
        let index =
            self.get(&["source", name, "registry"]).or_else(|| self.get(&["registries", name, "index"]));
        index?.strip_prefix("sparse+")
    }
}
