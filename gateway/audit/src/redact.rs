//! Hides secrets in text and in the strings of JSON, leaving every other byte as it was.

mod found;
mod keys;
mod known;
mod marks;
mod numbers;
mod redactor;
mod results;

pub use found::MIN_SECRET_BYTES;
pub use marks::is_redacted;
pub use redactor::Redactor;
pub use results::placeholders;
