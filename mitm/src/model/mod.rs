//! The proxy for model providers: swaps keys, filters requests, meters responses and keeps the budget.

mod account;
mod budget;
mod exchange;
mod filter;
mod folder_lock;
mod journal;
mod json;
mod keys;
mod login;
mod prices;
mod provider;
mod refusal;
mod service;
mod usage;

pub use budget::{Budget, Limit, Spend};
pub use filter::Routing;
use ic_base::{Document, Problem};
pub use journal::{Event, Journal, Subject};
pub use login::Store;
pub use prices::Prices;
pub use provider::Providers;
pub use service::{BadBaseUrl, Models, Setup, Sources};
pub use usage::Tokens;

/// `*` is any text and `?` is one character. Letter case does not count.
fn matches(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new_case_insensitive(pattern.trim()).matches(text)
}

/// Comes before any other check, since a later version may have other keys.
fn check_version(document: &Document) -> Result<(), Problem> {
    if document.value_at(&["version"]).and_then(serde_json::Value::as_f64) == Some(1.0) {
        return Ok(());
    }
    Err(document.problem_at(
        &["version"],
        "this ic-gateway reads version 1 of this file",
        "write `version: 1`",
    ))
}
