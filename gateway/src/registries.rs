//! Finds the user's package registries. None is built in, because many users sit behind a mirror.

use std::path::Path;

use ic_config::Registries;
use serde_json::{Map, Value};
use url::Url;

use crate::confine::Clients;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ecosystem {
    Npm,
    Pypi,
}

/// Its URLs end in a slash, and hold whatever credentials the user wrote into them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Registry {
    pub(crate) url: Url,
    /// npm's registries for single scopes, each with its `@scope`.
    pub(crate) scopes: Vec<(String, Url)>,
    /// Python's extra indexes.
    pub(crate) extras: Vec<Url>,
}

impl Ecosystem {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pypi => "pypi",
        }
    }

    pub(crate) fn setting(self, settings: &Registries) -> Option<&Url> {
        match self {
            Self::Npm => settings.npm.as_ref(),
            Self::Pypi => settings.pypi.as_ref(),
        }
    }

    /// The value of the first of its clients' variables that is set.
    pub(crate) fn variable<'a>(self, lookup: impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
        let names = match self {
            Self::Npm => &["npm_config_registry", "NPM_CONFIG_REGISTRY"][..],
            Self::Pypi => &["UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"],
        };
        names.iter().find_map(|name| lookup(name))
    }
}

/// The setting, else `variable`, else what `client` says, which is the path of `npm`, `uv`, `pip` or a Python.
///
/// Unless the setting decides, the client's further registries count too: without them, a private
/// package's name would be looked up in a registry where anyone can publish it.
pub(crate) async fn find(
    ecosystem: Ecosystem,
    settings: &Registries,
    variable: Option<&str>,
    clients: &Clients<'_>,
    client: &Path,
) -> Result<Registry, String> {
    let name = ecosystem.name();
    let unknown = |cause: String| {
        format!(
            "no {name} registry is known, as {cause}; set `packageInstall.registries.{name}` in config.json"
        )
    };
    if let Some(url) = ecosystem.setting(settings) {
        return base_url(url.as_str()).map(Registry::alone).map_err(unknown);
    }
    let mut registry = ask(ecosystem, clients, client).await.map_err(unknown)?;
    if let Some(url) = variable {
        registry.url = base_url(url).map_err(unknown)?;
    }
    Ok(registry)
}

impl Registry {
    fn alone(url: Url) -> Self {
        Self { url, scopes: Vec::new(), extras: Vec::new() }
    }

    pub(crate) fn urls_mut(&mut self) -> impl Iterator<Item = &mut Url> {
        [&mut self.url].into_iter().chain(self.scopes.iter_mut().map(|(_, url)| url)).chain(&mut self.extras)
    }
}

async fn ask(ecosystem: Ecosystem, clients: &Clients<'_>, client: &Path) -> Result<Registry, String> {
    if ecosystem == Ecosystem::Npm {
        return read_npm(&clients.ask(client, &["config", "list", "--json"]).await?);
    }
    if client.ends_with("uv") {
        // Compiling no requirements prints only the indexes.
        let args = ["pip", "compile", "--emit-index-url", "--no-header", "--offline", "--no-cache", "-"];
        return read_uv(&clients.ask(client, &args).await?);
    }
    let module = if client.ends_with("pip") { &[][..] } else { &["-m", "pip"] };
    let help = clients.ask(client, &[module, &["install", "--help"]].concat()).await?;
    read_pip(&help, &clients.ask(client, &[module, &["config", "list"]].concat()).await?)
}

fn read_npm(answer: &str) -> Result<Registry, String> {
    let settings: Map<String, Value> =
        serde_json::from_str(answer).map_err(|_| "npm's answer is not JSON")?;
    let url = |value: Option<&Value>| base_url(value.and_then(Value::as_str).unwrap_or_default());
    let mut registry = Registry::alone(url(settings.get("registry"))?);
    for (key, value) in &settings {
        if let Some(scope) = key.strip_suffix(":registry").filter(|scope| scope.starts_with('@')) {
            registry.scopes.push((scope.to_owned(), url(Some(value))?));
        }
    }
    Ok(registry)
}

fn read_uv(answer: &str) -> Result<Registry, String> {
    let urls = |flag| answer.lines().filter_map(move |line| line.strip_prefix(flag)).map(base_url);
    let url = urls("--index-url ").next().ok_or("uv named no index")??;
    Ok(Registry { extras: urls("--extra-index-url ").collect::<Result<_, _>>()?, ..Registry::alone(url) })
}

/// Only pip's help shows its built-in index.
fn read_pip(help: &str, settings: &str) -> Result<Registry, String> {
    let default = help.split_once("--index-url <url>").and_then(|(_, rest)| rest.split_once("(default "));
    let url = base_url(default.and_then(|(_, rest)| rest.split(')').next()).ok_or("pip named no index")?)?;
    let lists = settings.lines().filter_map(|line| line.split_once(".extra-index-url="));
    let words =
        lists.flat_map(|(_, list)| list.trim_matches('\'').split(r"\n").flat_map(str::split_whitespace));
    Ok(Registry { extras: words.map(base_url).collect::<Result<_, _>>()?, ..Registry::alone(url) })
}

/// The error does not quote the text, which may hold a password.
fn base_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or("one is not an http(s) URL".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clients_answer_is_read() {
        let url = |text| Url::parse(text).unwrap();
        let (main, other) = (url("https://a.test/simple/"), url("http://b.test:81/"));
        let npm = r#"{"@corp:registry": "http://b.test:81", "registry": "https://a.test/simple"}"#;
        let scoped =
            Registry { scopes: vec![("@corp".into(), other.clone())], ..Registry::alone(main.clone()) };
        assert_eq!(read_npm(npm), Ok(scoped));

        let python = Ok(Registry { extras: vec![other], ..Registry::alone(main) });
        assert_eq!(
            read_uv("--index-url https://a.test/simple\n--extra-index-url http://b.test:81\n"),
            python
        );
        let help = "-i, --index-url <url>  Where to look (default https://a.test/simple). More.";
        assert_eq!(read_pip(help, r"global.extra-index-url='\nhttp://b.test:81'"), python);
        assert!(read_uv("--index-url /srv/wheels").is_err());
    }
}
