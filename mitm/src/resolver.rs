//! Turns names into addresses.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::pin::Pin;

use tokio::sync::Semaphore;

/// Limits the lookups in progress. One cannot be cancelled, so abandoned ones would otherwise use up the blocking
/// threads.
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The name is an address, so nothing is asked of the network.
    #[tokio::test(start_paused = true)]
    async fn lookups_at_once() {
        let mut running = Vec::new();
        for (others, proceeds) in [(63, true), (64, false)] {
            running.resize_with(others, || LOOKUPS.try_acquire().unwrap());
            let lookup = tokio::time::timeout(Duration::from_secs(1), SystemResolver.resolve("127.0.0.1"));
            assert_eq!(lookup.await.is_ok(), proceeds);
        }
    }
}
