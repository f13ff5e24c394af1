//! The question to put to each client, and how to read its answer.

use std::path::Path;

use ic_confine::UsersPrograms;
use ic_registry::PathTokens;
use serde_json::{Map, Value};

use super::cargo;
use super::client::{APT_LISTS, ClientSettings, PackageClient};
use super::found::{LookupError, RegistryAddress};

type Answer = Result<Vec<RegistryAddress>, LookupError>;

/// For pip, `program` may be a Python.
pub(crate) async fn ask(clients: &UsersPrograms<'_>, program: &Path, inputs: &ClientSettings) -> Answer {
    let ask = async |args: &[&str]| {
        let answer = clients.ask(program, args).await;
        answer.map_err(|error| LookupError::Failed(PathTokens::hide_all(&error.to_string())))
    };
    match inputs.client {
        PackageClient::Npm => read_npm(&ask(&["config", "list", "--json"]).await?),
        PackageClient::Yarn => {
            Ok(vec![RegistryAddress::parse(&ask(&["config", "get", "registry"]).await?, None)?])
        }
        // Compiling no requirements prints only the indexes.
        PackageClient::Uv => read_uv(
            &ask(&["pip", "compile", "--emit-index-url", "--no-header", "--offline", "--no-cache", "-"])
                .await?,
        ),
        PackageClient::Pip => {
            let is_pip = PackageClient::Pip.programs().iter().any(|name| program.ends_with(name));
            let module = if is_pip { &[][..] } else { &["-m", "pip"] };
            let [help, settings] =
                [["install", "--help"], ["config", "list"]].map(|it| [module, &it].concat());
            let (help, settings) = tokio::try_join!(ask(&help), ask(&settings))?;
            read_pip(&help, &settings)
        }
        PackageClient::Cargo => {
            let mut addresses = cargo::configured(inputs)?;
            if addresses.iter().all(|address| address.name.is_some()) {
                // Cargo prints its built-in index only when it cannot reach it, and it has no network here.
                let failure = ask(&["info", "--config=net.retry=0", "--registry=crates-io", "a"]).await.err();
                addresses.insert(0, read_cargo(&failure.map(|it| it.to_string()).unwrap_or_default())?);
            }
            Ok(addresses)
        }
        PackageClient::Apt => {
            let question = ["indextargets", "--no-release-info", "--format=$(SOURCESENTRY) $(REPO_URI)"];
            // With no lists to load, it answers at once.
            let empty = [
                "-oDir::State::Lists=/nonexistent",
                "-oDir::State::status=/dev/null",
                "-oDir::Cache=/dev/null",
            ];
            Ok(read_apt(&ask(&[question, empty].concat()).await?))
        }
    }
}

fn read_npm(answer: &str) -> Answer {
    let settings: Map<String, Value> = serde_json::from_str(answer).map_err(|_| LookupError::NotJson)?;
    let address =
        |url: Option<&Value>, scope| RegistryAddress::parse(url.and_then(Value::as_str).unwrap_or(""), scope);
    let scopes = settings.iter().filter_map(|(key, url)| {
        let scope = key.strip_suffix(":registry").filter(|scope| scope.starts_with('@'))?;
        Some(address(Some(url), Some(scope)))
    });
    [address(settings.get("registry"), None)].into_iter().chain(scopes).collect()
}

fn read_uv(answer: &str) -> Answer {
    let urls = |flag| answer.lines().filter_map(move |line| line.strip_prefix(flag));
    let default = urls("--index-url ").next().ok_or(LookupError::NoIndex("uv"))?;
    [default]
        .into_iter()
        .chain(urls("--extra-index-url "))
        .map(|url| RegistryAddress::parse(url, None))
        .collect()
}

/// Only pip's help shows its built-in index.
fn read_pip(help: &str, settings: &str) -> Answer {
    let default = help.split_once("--index-url <url>").and_then(|(_, rest)| rest.split_once("(default "));
    let default = default.and_then(|(_, rest)| rest.split(')').next()).ok_or(LookupError::NoIndex("pip"))?;
    let lists = settings.lines().filter_map(|line| line.split_once(".extra-index-url="));
    let extras =
        lists.flat_map(|(_, list)| list.trim_matches('\'').split(r"\n").flat_map(str::split_whitespace));
    [default].into_iter().chain(extras).map(|url| RegistryAddress::parse(url, None)).collect()
}

fn read_cargo(failure: &str) -> Result<RegistryAddress, LookupError> {
    let index = failure.split(['`', ' ']).find_map(|word| word.strip_suffix("/config.json"));
    RegistryAddress::parse(
        index.ok_or_else(|| LookupError::Failed(format!("cargo named no index: {failure}")))?,
        Some(cargo::BUILT_IN),
    )
}

/// Sources that are not HTTP, such as a disc, need no gate.
fn read_apt(answer: &str) -> Vec<RegistryAddress> {
    let mut addresses = Vec::new();
    for (entry, url) in answer.lines().filter_map(|line| line.rsplit_once(' ')) {
        let list = Path::new(entry.rsplit_once(':').map_or(entry, |(list, _)| list));
        let address = RegistryAddress::parse(url, None)
            .ok()
            .filter(|_| APT_LISTS.iter().any(|own| list.ends_with(own)));
        addresses.extend(address.filter(|address| !addresses.contains(address)));
    }
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clients_answer_is_read() {
        let address = |url, name| RegistryAddress::parse(url, name).unwrap();
        let (main, other) = (address("https://a.test/simple", None), address("http://b.test:81", None));
        let npm = r#"{"@corp:registry": "http://b.test:81", "registry": "https://me:secret@a.test/simple"}"#;
        assert_eq!(read_npm(npm), Ok(vec![main.clone(), address("http://b.test:81", Some("@corp"))]));

        let python = Ok(vec![main, other.clone()]);
        assert_eq!(
            read_uv("--index-url https://a.test/simple\n--extra-index-url http://b.test:81\n"),
            python
        );
        let help = "-i, --index-url <url>  Where to look (default https://a.test/simple). More.";
        assert_eq!(read_pip(help, r"global.extra-index-url='\nhttp://b.test:81'"), python);
        assert!(read_uv("--index-url /srv/wheels").is_err());

        let cargo =
            "download of config.json failed | failed to download from `https://a.test/simple/config.json`";
        assert_eq!(read_cargo(cargo), Ok(address("https://a.test/simple", Some("crates-io"))));
        let apt = "/etc/apt/sources.list:1 http://b.test:81/\n/etc/apt/sources.list:2 http://b.test:81/\n\
                   /etc/apt/sources.list:3 file:/disc/\n/etc/apt/sources.list.d/vendor.list:1 https://c.test/\n";
        assert_eq!(read_apt(apt), [other]);
    }
}
