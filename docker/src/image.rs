//! Gets an image: as it is on this machine, pulled, or built from a recipe.

use std::collections::BTreeMap;
use std::io;

use bollard::query_parameters::{BuildImageOptions, CreateImageOptions};
use futures_util::StreamExt;
use sha2::{Digest, Sha256};

use crate::error::{cause, is_not_found, plain};
use crate::progress::Progress;
use crate::{Engine, Error};

const MAX_NAME_BYTES: usize = 512;

/// An image on this machine, with what it would run.
#[derive(Clone, Debug, Default)]
pub struct Image {
    pub name: String,
    /// Unlike the name, this always refers to the same image.
    pub id: String,
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub working_dir: Option<String>,
}

/// How to build an image. Its tag is the digest of all this, so a change means a new build.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    /// Such as `ic-gateway/codex`.
    pub repository: String,
    pub dockerfile: String,
    /// Values for the Dockerfile's `ARG`s.
    pub arguments: BTreeMap<String, String>,
}

impl Recipe {
    pub fn tag(&self) -> String {
        let mut digest = Sha256::new();
        let arguments = self.arguments.iter().flat_map(|(name, value)| [name, value]);
        for part in std::iter::once(&self.dockerfile).chain(arguments) {
            digest.update((part.len() as u64).to_le_bytes());
            digest.update(part);
        }
        format!("{}:{:.16}", self.repository, hex::encode(digest.finalize()))
    }

    fn context(&self) -> io::Result<Vec<u8>> {
        let mut header = tar::Header::new_gnu();
        header.set_size(self.dockerfile.len() as u64);
        header.set_mode(0o644);
        let mut archive = tar::Builder::new(Vec::new());
        archive.append_data(&mut header, "Dockerfile", self.dockerfile.as_bytes())?;
        archive.into_inner()
    }
}

impl Engine {
    /// `None` if it is not on this machine.
    pub async fn find_image(&self, name: &str) -> Result<Option<Image>, Error> {
        if !is_image_name(name) {
            return Err(Error::BadImageName(plain(name)));
        }
        let found = match self.api.inspect_image(name).await {
            Err(error) if is_not_found(&error) => return Ok(None),
            other => other.map_err(Error::during("look for the image"))?,
        };
        let config = found.config.unwrap_or_default();
        let split = |pair: &String| pair.split_once('=').map(|(name, value)| (name.into(), value.into()));
        Ok(Some(Image {
            name: name.into(),
            id: found.id.unwrap_or_else(|| name.into()),
            entrypoint: config.entrypoint.unwrap_or_default(),
            command: config.cmd.unwrap_or_default(),
            variables: config.env.iter().flatten().filter_map(split).collect(),
            working_dir: config.working_dir.filter(|folder| !folder.is_empty()),
        }))
    }

    /// Pulls it only if it is missing, without credentials, and shows progress on stderr.
    pub async fn find_or_pull(&self, name: &str) -> Result<Image, Error> {
        if let Some(image) = self.find_image(name).await? {
            return Ok(image);
        }
        let missing = |cause| Error::MissingImage { name: name.into(), cause };
        // With no tag the engine would pull them all.
        let tag = (!has_tag_or_digest(name)).then(|| "latest".into());
        let options = CreateImageOptions { from_image: Some(name.into()), tag, ..Default::default() };
        let mut progress = Progress::new(format!("pulling {name}"));
        let mut reports = self.api.create_image(Some(options), None, None);
        while let Some(report) = reports.next().await {
            let report = report.map_err(|error| missing(cause(&error)))?;
            progress.layer(report.id, report.status, report.progress_detail);
        }
        self.find_image(name).await?.ok_or_else(|| missing("the pull ended early".into()))
    }

    /// Builds it only if no image has its tag, and shows progress on stderr.
    ///
    /// `proxies` are the user's proxy variables, which the build's steps get but which do not change the tag.
    pub async fn find_or_build(&self, recipe: &Recipe, proxies: &[(String, String)]) -> Result<Image, Error> {
        let name = recipe.tag();
        if let Some(image) = self.find_image(&name).await? {
            return Ok(image);
        }
        let failed = |cause| Error::Build { name: name.clone(), cause };
        let context = recipe.context().map_err(|error| failed(error.to_string()))?;
        let options = BuildImageOptions {
            dockerfile: "Dockerfile".into(),
            t: Some(name.clone()),
            buildargs: Some(proxies.iter().cloned().chain(recipe.arguments.clone()).collect()),
            rm: true,
            forcerm: true,
            ..Default::default()
        };
        let mut progress = Progress::new(format!("building {name}, which is needed only once"));
        let mut reports = self.api.build_image(options, None, Some(bollard::body_full(context.into())));
        while let Some(report) = reports.next().await {
            let report = report.map_err(|error| failed(cause(&error) + &progress.last_lines()))?;
            progress.layer(report.id, report.status, report.progress_detail);
            progress.output(report.stream.as_deref().unwrap_or_default());
        }
        self.find_image(&name).await?.ok_or_else(|| failed("the build ended early".into()))
    }
}

/// The name becomes part of the URL of a request to the engine, so it must not be able to change that path.
fn is_image_name(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-:@".contains(c))
    };
    name.len() <= MAX_NAME_BYTES && name.split('/').all(is_part)
}

fn has_tag_or_digest(name: &str) -> bool {
    name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_place_in_a_request() {
        for name in ["node", "team/app:1.2_b-c", "mirror.test:5000/a/b@sha256:00ff"] {
            assert!(is_image_name(name), "{name}");
        }
        for name in ["", "../containers/x", "a/../b", "a?all=1", "a#b", "a b", "/a", "a%2f", "-a"] {
            assert!(!is_image_name(name), "{name}");
        }
    }

    #[test]
    fn a_port_is_not_a_tag() {
        assert!(!has_tag_or_digest("mirror.test:5000/app"));
        assert!(has_tag_or_digest("mirror.test:5000/app:1") && has_tag_or_digest("app@sha256:00"));
    }

    #[test]
    fn the_tag_follows_the_content() {
        let recipe = |dockerfile: &str, name: &str, value: &str| {
            let arguments = BTreeMap::from([(name.into(), value.into())]);
            Recipe { repository: "r".into(), dockerfile: dockerfile.into(), arguments }.tag()
        };
        let first = recipe("FROM a", "AB", "c");
        assert_eq!(first, recipe("FROM a", "AB", "c"));
        for other in [recipe("FROM b", "AB", "c"), recipe("FROM a", "AB", "d"), recipe("FROM a", "A", "Bc")] {
            assert_ne!(first, other);
        }
    }
}
