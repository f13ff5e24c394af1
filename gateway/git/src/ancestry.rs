//! Proves that a push only adds commits. The protocol does not say so, and the repository is the sandbox's to forge.
//!
//! So git only fetches objects here, with none of the repository's settings, and each must have the hash that names it.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};

use crate::host_git::HostGit;
use crate::push::{RefUpdate, is_object_id};
use crate::repository::Repository;

/// For one branch.
const MAX_COMMITS: usize = 10_000;
const MAX_COMMIT_BYTES: usize = 1 << 20;
/// For one push.
const WAIT: Duration = Duration::from_secs(10);

/// Those of `updates` whose old commit is shown to be an ancestor of their new one.
pub(crate) async fn are_fast_forwards<'a>(
    git: &HostGit,
    repository: &Repository,
    updates: &[&'a RefUpdate],
) -> Vec<&'a RefUpdate> {
    let mut proven = Vec::new();
    let prove = async {
        let empty =
            git.empty_repository(if is_sha1(&updates.first()?.new) { "sha1" } else { "sha256" }).ok()?;
        let mut command = git.command(&["cat-file", "--batch"]);
        command.env("GIT_DIR", empty.path()).env("GIT_OBJECT_DIRECTORY", repository.common.join("objects"));
        let mut child = command.spawn().ok()?;
        let mut commits =
            Commits { asked: child.stdin.take()?, answered: BufReader::new(child.stdout.take()?) };
        for update in updates {
            if commits.descends(&update.new, &update.old).await? {
                proven.push(*update);
            }
        }
        Some(())
    };
    let _ = tokio::time::timeout(WAIT, prove).await;
    proven
}

struct Commits {
    asked: ChildStdin,
    answered: BufReader<ChildStdout>,
}

impl Commits {
    /// `None` if git can be asked no more.
    async fn descends(&mut self, new: &str, old: &str) -> Option<bool> {
        let (mut waiting, mut seen) = (VecDeque::from([new.to_owned()]), HashSet::new());
        while let Some(id) = waiting.pop_front().filter(|_| seen.len() < MAX_COMMITS) {
            if id == old {
                return Some(true);
            }
            if seen.insert(id.clone()) {
                waiting.extend(
                    self.parents(&id).await?.into_iter().take(MAX_COMMITS.saturating_sub(waiting.len())),
                );
            }
        }
        Some(false)
    }

    /// Empty for an object that is missing, forged or no commit.
    async fn parents(&mut self, id: &str) -> Option<Vec<String>> {
        self.asked.write_all(format!("{id}\n").as_bytes()).await.ok()?;
        let mut header = String::new();
        self.answered.read_line(&mut header).await.ok()?;
        let [_, kind, size] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return Some(Vec::new());
        };
        let size = size.parse().ok().filter(|size| *size <= MAX_COMMIT_BYTES)?;
        // A line end follows the content.
        let mut content = vec![0; size + 1];
        self.answered.read_exact(&mut content).await.ok()?;
        let mut hash = Context::new(if is_sha1(id) { &SHA1_FOR_LEGACY_USE_ONLY } else { &SHA256 });
        hash.update(format!("{kind} {size}\0").as_bytes());
        hash.update(&content[..size]);
        if kind != "commit" || hex::encode(hash.finish()) != id {
            return Some(Vec::new());
        }
        // Git takes only the lines that directly follow the tree for parents.
        let text = String::from_utf8_lossy(&content);
        let parents = text
            .split('\n')
            .skip(1)
            .map_while(|line| line.strip_prefix("parent ").filter(|it| is_object_id(it)));
        Some(parents.map(String::from).collect())
    }
}

fn is_sha1(id: &str) -> bool {
    id.len() == 40
}
