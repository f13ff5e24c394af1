//! What holds a local server in, as the log and `doctor` report it.

use ic_sandbox::Enforced;
use serde::Serialize;
use serde_json::Value;

const CONTAINER: &str = "container";

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Enforcement {
    Kernel(Enforced),
    Container { tier: &'static str, container: Value, gaps: Vec<String> },
}

impl Enforcement {
    pub(super) fn of_container(description: Value, gaps: Vec<String>) -> Self {
        Self::Container { tier: CONTAINER, container: description, gaps }
    }

    pub(crate) fn is_confined(&self) -> bool {
        !matches!(self, Self::Kernel(Enforced { tier: None, .. }))
    }

    /// `None` if it runs unconfined.
    pub(crate) fn tier(&self) -> Option<String> {
        match self {
            Self::Kernel(enforced) => enforced.tier.map(|tier| tier.to_string()),
            Self::Container { tier, .. } => Some(tier.to_string()),
        }
    }

    pub(crate) fn gaps(&self) -> Vec<String> {
        match self {
            Self::Kernel(enforced) => enforced.gaps.iter().map(ToString::to_string).collect(),
            Self::Container { gaps, .. } => gaps.clone(),
        }
    }
}
