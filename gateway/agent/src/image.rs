//! Gets the agent's image.

use anyhow::Result;
use ic_config::Settings;
use ic_docker::{AGENT_DOCKERFILE, Engine, Image, Recipe};
use ic_session::Location;
use url::Url;

use crate::adapter::format::Adapter;

const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

pub(crate) enum ImageSource<'a> {
    Named(&'a str),
    Built(Recipe),
}

#[derive(Debug, thiserror::Error)]
#[error("{}; {fix}", self.cause())]
pub(crate) struct NoImage {
    agent: String,
    lack: &'static str,
    fix: &'static str,
}

impl NoImage {
    pub(crate) fn cause(&self) -> String {
        format!("`{}` has {}", self.agent, self.lack)
    }
}

impl<'a> ImageSource<'a> {
    /// `named` is from the command line.
    pub(crate) fn of(adapter: &'a Adapter, named: Option<&'a str>) -> Result<Self, NoImage> {
        if let Some(name) = named.or(adapter.image.as_deref()) {
            return Ok(Self::Named(name));
        }
        let Some(build) = &adapter.build else {
            return Err(NoImage {
                agent: adapter.name.clone(),
                lack: "no image",
                fix: "pass --image, or add `image` or `build` to its adapter",
            });
        };
        let mut arguments = build.args.clone();
        if build.dockerfile.is_none() {
            if !arguments.contains_key("AGENT_PACKAGE") {
                return Err(NoImage {
                    agent: adapter.name.clone(),
                    lack: "nothing to install",
                    fix: "add AGENT_PACKAGE to its `build.args`",
                });
            }
            arguments.entry("AGENT_PROGRAM".into()).or_insert_with(|| adapter.program.clone());
        }
        // An adapter is named by its file, and an image has fewer characters to choose from.
        let words = adapter.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        Ok(Self::Built(Recipe {
            repository: format!(
                "ic-gateway/{}",
                ["agent"].into_iter().chain(words).collect::<Vec<_>>().join("-")
            ),
            dockerfile: build.dockerfile.as_deref().unwrap_or(AGENT_DOCKERFILE).to_owned(),
            arguments,
        }))
    }

    pub(crate) async fn get(
        &self,
        engine: &Engine,
        location: &Location,
        settings: &Settings,
    ) -> Result<Image> {
        Ok(match self {
            Self::Named(name) => engine.find_or_pull(name).await?,
            Self::Built(recipe) => engine.find_or_build(recipe, &ways_out(location, settings)).await?,
        })
    }
}

/// The user's proxy and npm mirror, for a build. Its steps have a loopback of their own.
fn ways_out(location: &Location, settings: &Settings) -> Vec<(String, String)> {
    let proxies =
        PROXY_VARIABLES.into_iter().filter_map(|name| Some((name, location.environment.get(name)?)));
    let default = settings.packages.registries.npm.iter().flatten().find(|entry| entry.name.is_none());
    // This value stays in the image's history, so a mirror with a login is left out.
    let mirror = default.map(|entry| &entry.url).filter(|url| !url.authority().contains('@'));
    let mirror = mirror.filter(|url| ic_registry::PathTokens::of(url).is_empty());
    let all = proxies.chain(mirror.map(|url| ("NPM_CONFIG_REGISTRY", url.as_str())));
    let is_on_loopback = |url| Url::parse(url).is_ok_and(|url| ic_remote::is_loopback(&url));
    all.filter(|(_, url)| !is_on_loopback(url)).map(|(name, url)| (name.into(), url.into())).collect()
}
