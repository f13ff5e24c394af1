//! The waits and ages of package installs in `docs/reference/limits.md`, each just under and just over.

use std::sync::Arc;
use std::time::Duration;

use ic_registry::*;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::clock::{TICK, lasts, pass, settle, stopped};
use crate::mocks::*;

const UNFINISHED: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n";

/// A registry that says only what the test writes.
struct Silent {
    listener: TcpListener,
    url: String,
    bench: Arc<Bench>,
}

impl Silent {
    async fn start(ecosystem: Ecosystem) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let bench = Bench::new(no_rules(), [Registry::new(ecosystem, &url).unwrap()]).into();
        Self { listener, url, bench }
    }

    fn get(&self, path: &str) -> JoinHandle<Answered> {
        let (bench, url) = (self.bench.clone(), format!("{}{path}", self.url));
        tokio::spawn(async move { bench.get(&url).await })
    }

    async fn request(&self) -> TcpStream {
        let (mut stream, _) = self.listener.accept().await.unwrap();
        assert_ne!(stream.read(&mut [0; 4096]).await.unwrap(), 0);
        stream
    }

    async fn is_left_alone(&self) -> bool {
        tokio::select! {
            _ = self.listener.accept() => false,
            () = settle() => true,
        }
    }
}

#[tokio::test]
async fn silence_from_a_registry() {
    stopped(async {
        let registry = Silent::start(Ecosystem::Npm).await;
        for said in [b"", UNFINISHED] {
            let (answer, mut stream) = (registry.get("/p"), registry.request().await);
            stream.write_all(said).await.unwrap();
            lasts(Duration::from_secs(60), answer).await.unwrap().refused(504, "sent nothing for 60 seconds");
        }
    })
    .await;
}

#[tokio::test]
async fn the_time_for_one_document() {
    stopped(async {
        let (registry, step) = (Silent::start(Ecosystem::Npm).await, Duration::from_secs(50));
        let (answer, mut stream) = (registry.get("/p"), registry.request().await);
        stream.set_nodelay(true).unwrap();
        stream.write_all(UNFINISHED).await.unwrap();
        for _ in 0..5 {
            pass(step).await;
            stream.write_all(b" ").await.unwrap();
        }
        lasts(Duration::from_secs(300) - 5 * step, answer).await.unwrap().refused(502, "over 300 seconds");
    })
    .await;
}

#[tokio::test]
async fn the_age_of_metadata_for_a_listing_and_for_a_download() {
    stopped(async {
        for (path, limit) in [("/p", Duration::from_secs(30)), ("/p/-/p-1.0.0.tgz", Duration::from_mins(10))]
        {
            let server = Server::start().await;
            server.publish("p", &[("1.0.0", OLD)], json!({}));
            let bench = Bench::npm(no_rules(), &server);
            for (wait, is_fetched) in [(TICK, true), (limit, false), (TICK, true)] {
                pass(wait).await;
                bench.get(&server.at(path)).await.ok();
                assert_eq!(server.paths().contains(&"/p".into()), is_fetched, "{path} after {wait:?}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn listings_and_downloads_at_once() {
    stopped(async {
        for (ecosystem, path, limit) in
            [(Ecosystem::Npm, "/p@", 64), (Ecosystem::Apt, "/pool/p_@_all.deb", 128)]
        {
            let (registry, mut open) = (Silent::start(ecosystem).await, Vec::new());
            for number in 1..=limit {
                registry.get(&path.replace('@', &number.to_string()));
                open.push(registry.request().await);
            }
            registry.get(&path.replace('@', "0"));
            assert!(registry.is_left_alone().await, "{path}");
            open.pop();
            registry.request().await;
        }
    })
    .await;
}

#[tokio::test]
async fn the_wait_for_a_registrys_file_hosts() {
    stopped(async {
        let registry = Silent::start(Ecosystem::Npm).await;
        let discover = || {
            let bench = registry.bench.clone();
            tokio::spawn(async move { bench.gate.discover().await })
        };
        for seconds in [10, 1, 1] {
            let (waiting, unanswered) = (discover(), registry.request().await);
            lasts(Duration::from_secs(seconds), waiting).await.unwrap();
            drop(unanswered);
            pass(Duration::from_mins(1) - 2 * TICK).await;
            discover().await.unwrap();
            assert!(registry.is_left_alone().await);
            pass(TICK).await;
        }
    })
    .await;
}
