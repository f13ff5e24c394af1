//! Where a person answers approvals: the terminal picker and the web console.

mod picker;
mod web;

pub use picker::run_picker;
pub use web::Console;
