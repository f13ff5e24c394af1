//! `dockerResources`: what one container may use.

use ic_base::Document;
use serde_json::Value;

use crate::Problem;
use crate::sandbox::check_keys;

const SECTION: &str = "dockerResources";

/// `None` is no limit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DockerResources {
    pub memory_mb: Option<u32>,
    pub cpus: Option<f64>,
}

pub(super) fn read(document: &Document) -> Result<DockerResources, Problem> {
    check_keys(document, &[SECTION], &["memoryMb", "cpus"])?;
    // The least values are the engine's.
    let limit = |key: &str, default: f64, least: f64| {
        let at = [SECTION, key];
        if document.value_at(&at) == Some(&Value::Null) {
            return Ok(None);
        }
        let number = document.deserialize_at::<Option<f64>>(&at)?.unwrap_or(default);
        if number >= least {
            return Ok(Some(number));
        }
        let fix = format!("write {least} or more, or null for no limit");
        Err(document.problem_at(&at, format!("`{SECTION}.{key}` is too small"), fix))
    };
    Ok(DockerResources {
        memory_mb: limit("memoryMb", 8192.0, 6.0)?.map(|megabytes| megabytes as u32),
        cpus: limit("cpus", 4.0, 0.01)?,
    })
}
