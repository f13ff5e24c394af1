//! What `setup` writes into `packageInstall.registries`.

use ic_registry::Ecosystem;
use serde_json::{Value, json};

use super::finder::{Asking, Finder};
use super::found::{KnownRegistry, NamedBy, RegistryAddress};

impl Finder<'_> {
    /// The registries that the user chose in their clients, without logins. A client's built-in one is not
    /// written down, since a setting would go on hiding whatever the user chooses later.
    pub async fn worth_saving(&self) -> Vec<(&'static str, Value)> {
        let all = self.all(Asking::Customised).await;
        let written =
            |KnownRegistry { address: RegistryAddress { url, name }, .. }: &KnownRegistry| match name {
                Some(name) => json!({"name": name, "url": url.as_str()}),
                None => json!(url.as_str()),
            };
        let of_ecosystem = |ecosystem: Ecosystem| {
            let mut own = all.iter().filter(|found| found.client.ecosystem() == ecosystem);
            let chosen = own.find(|found| found.source == NamedBy::Client && !found.entries().is_empty())?;
            let value = match &chosen.entries().iter().map(written).collect::<Vec<_>>()[..] {
                [only] => only.clone(),
                list => list.into(),
            };
            Some((ecosystem.name(), value))
        };
        Ecosystem::ALL.into_iter().filter_map(of_ecosystem).collect()
    }
}
