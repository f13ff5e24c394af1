//! Turns names into addresses.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::pin::Pin;

use tokio::sync::Semaphore;

/// A system lookup cannot be cancelled, so abandoned ones would otherwise use up the blocking threads.
static LOOKUPS: Semaphore = Semaphore::const_new(64);

pub type Lookup<'a> = Pin<Box<dyn Future<Output = io::Result<Vec<IpAddr>>> + Send + 'a>>;

pub trait Resolver: Send + Sync + 'static {
    /// The addresses of `name`, best first.
    fn resolve<'a>(&'a self, name: &'a str) -> Lookup<'a>;
}

pub(crate) struct SystemResolver;

impl Resolver for SystemResolver {
    fn resolve<'a>(&'a self, name: &'a str) -> Lookup<'a> {
        let name = name.to_owned();
        Box::pin(async move {
            let turn = LOOKUPS.acquire().await.map_err(io::Error::other)?;
            let lookup = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                Ok((name, 0).to_socket_addrs()?.map(|address| address.ip()).collect())
            });
            lookup.await?
        })
    }
}
