//! The limits on containers, each tried on both sides against a mock engine.

mod engine;
mod life;
