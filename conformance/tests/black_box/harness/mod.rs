//! What every black-box test uses: a temporary world, a raw MCP client, and waits with deadlines.

#![allow(unreachable_pub, reason = "test modules share these items")]

mod client;
mod process;
mod reply;
mod text;
mod wait;
mod world;

pub use client::{Client, Era, PAIRINGS};
pub use process::{Finished, Process, finish, processes_with};
pub use reply::Reply;
pub use text::{assert_contains, json_lines};
pub use wait::{DEADLINE, wait_for, wait_until};
pub use world::{FIXTURE, World, gateway_binary};
