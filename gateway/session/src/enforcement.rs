//! What confines a running program, as the audit log and `doctor` report it.

use ic_sandbox::Enforced;
use serde::Serialize;

const CONTAINER: &str = "container";

#[derive(Serialize)]
#[serde(untagged)]
pub enum Enforcement {
    Kernel(Enforced),
    Container { tier: &'static str, container: ContainerFacts, gaps: Vec<String> },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerFacts {
    pub name: String,
    pub image: String,
    pub image_id: String,
    pub memory_bytes: Option<i64>,
    pub cpus: Option<f64>,
    pub processes: Option<i64>,
}

impl Enforcement {
    pub fn of_container(container: ContainerFacts, gaps: Vec<String>) -> Self {
        Self::Container { tier: CONTAINER, container, gaps }
    }

    pub fn is_confined(&self) -> bool {
        !matches!(self, Self::Kernel(Enforced { tier: None, .. }))
    }

    /// `None` if it runs unconfined.
    pub fn tier(&self) -> Option<String> {
        match self {
            Self::Kernel(enforced) => enforced.tier.map(|tier| tier.to_string()),
            Self::Container { tier, .. } => Some(tier.to_string()),
        }
    }

    pub fn gaps(&self) -> Vec<String> {
        match self {
            Self::Kernel(enforced) => enforced.gaps.iter().map(ToString::to_string).collect(),
            Self::Container { gaps, .. } => gaps.clone(),
        }
    }
}
