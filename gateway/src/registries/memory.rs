//! Remembers clients' answers in home, under a digest of all that they depend on.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use tokio::sync::Mutex;

use super::Address;
use super::client::{Client, Inputs};
use crate::site::Site;

/// The folder for this version of the format.
const FOLDER: &str = "registries/v1";
/// At this many, all are forgotten.
const MAX_ANSWERS: usize = 128;

/// Servers that start together put each question once.
static TURNS: [Mutex<()>; Client::ALL.len()] = [const { Mutex::const_new(()) }; _];

pub(super) fn recall(site: &Site, inputs: &Inputs) -> Option<Vec<Address>> {
    serde_json::from_slice(&fs::read(file(site, inputs)).ok()?).ok()
}

/// A failure is not remembered.
pub(super) async fn recall_or(
    site: &Site,
    inputs: &Inputs,
    question: impl Future<Output = Result<Vec<Address>, String>>,
) -> Result<Vec<Address>, String> {
    let _turn = TURNS[inputs.client as usize].lock().await;
    if let Some(answer) = recall(site, inputs) {
        return Ok(answer);
    }
    let answer = question.await?;
    // An answer that cannot be kept is only asked for again.
    let _ = keep(site, inputs, &answer);
    Ok(answer)
}

fn keep(site: &Site, inputs: &Inputs, answer: &[Address]) -> io::Result<()> {
    let folder = site.home.root().join(FOLDER);
    if fs::read_dir(&folder).is_ok_and(|answers| answers.count() >= MAX_ANSWERS) {
        fs::remove_dir_all(&folder)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec(answer)?)?;
    draft.persist(file(site, inputs))?;
    Ok(())
}

fn file(site: &Site, inputs: &Inputs) -> PathBuf {
    site.home.root().join(FOLDER).join(format!("{}-{:.32}.json", inputs.client.name(), inputs.digest()))
}
