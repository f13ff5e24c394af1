//! Remembers clients' answers in home, under a digest of all that they depend on.

use std::path::PathBuf;
use std::{fs, io};

use ic_base::files::{PRIVATE, create_private_folder, replace_unsynced};
use ic_session::Location;
use tokio::sync::Mutex;

use super::client::{ClientSettings, PackageClient};
use super::found::{LookupError, RegistryAddress};

/// The folder for this version of the format.
const FOLDER: &str = "registries/v1";
/// At this many, all are forgotten.
const MAX_ANSWERS: usize = 128;

/// One lock for each client, so that servers which start together ask it only once.
static TURNS: [Mutex<()>; PackageClient::ALL.len()] = [const { Mutex::const_new(()) }; _];

pub(crate) fn recall(location: &Location, inputs: &ClientSettings) -> Option<Vec<RegistryAddress>> {
    serde_json::from_slice(&fs::read(file(location, inputs)).ok()?).ok()
}

/// A failure is not remembered.
pub(crate) async fn recall_or(
    location: &Location,
    inputs: &ClientSettings,
    question: impl Future<Output = Result<Vec<RegistryAddress>, LookupError>>,
) -> Result<Vec<RegistryAddress>, LookupError> {
    let _turn = TURNS[inputs.client as usize].lock().await;
    if let Some(answer) = recall(location, inputs) {
        return Ok(answer);
    }
    let answer = question.await?;
    // An answer that cannot be kept is only asked for again.
    let _ = keep(location, inputs, &answer);
    Ok(answer)
}

fn keep(location: &Location, inputs: &ClientSettings, answer: &[RegistryAddress]) -> io::Result<()> {
    let folder = location.home.root().join(FOLDER);
    if fs::read_dir(&folder).is_ok_and(|answers| answers.count() >= MAX_ANSWERS) {
        fs::remove_dir_all(&folder)?;
    }
    create_private_folder(&folder)?;
    replace_unsynced(&file(location, inputs), serde_json::to_vec(answer)?, PRIVATE)
}

fn file(location: &Location, inputs: &ClientSettings) -> PathBuf {
    location.home.root().join(FOLDER).join(format!("{}-{:.32}.json", inputs.client.name(), inputs.digest()))
}
