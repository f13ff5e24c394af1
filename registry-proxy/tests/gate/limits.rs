//! The sizes and counts of package installs in `docs/reference/limits.md`, each at its value and one past it.

use std::sync::atomic::Ordering::Relaxed;

use hyper::Request;
use ic_mitm::{Body, Interceptor};
use ic_registry::*;
use serde_json::json;

use crate::mocks::*;

/// It is read as any other metadata is, but not parsed, which keeps large cases quick.
const KEYS: &str = "/-/npm/v1/keys";

/// `attempt` is answered at `limit`, and refused one past it.
async fn edge(limit: usize, (status, cause): (u16, &str), attempt: impl AsyncFn(usize) -> Answered) {
    let at = attempt(limit).await;
    assert!(at.status == 200 && at.is_whole, "{limit} is refused: {:.500}", at.text);
    let past = attempt(limit + 1).await;
    assert!(past.status == status && past.text.contains(cause), "{}: {:.500}", past.status, past.text);
}

/// What a new gateway answers when its registry has `document` at `path`.
async fn served(ecosystem: Ecosystem, path: &str, document: String) -> Answered {
    let server = Server::start().await;
    server.put(path, document);
    Bench::new(no_rules(), [server.registry(ecosystem, "")]).get(&server.at(path)).await
}

fn padded(text: &str, bytes: usize) -> String {
    text.to_owned() + &" ".repeat(bytes - text.len())
}

fn listed(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(separator)
}

/// An npm document with this many versions, none of which has a date.
fn undated(versions: usize) -> String {
    format!(r#"{{"versions":{{{}}}}}"#, listed(versions, ",", |patch| format!(r#""1.0.{patch}":{{}}"#)))
}

fn release(name: &str) -> String {
    json!({"name": name, "vers": "1.0.0", "cksum": ""}).to_string()
}

#[tokio::test]
async fn the_size_of_a_document() {
    let too_large = (502, "larger than 128 MiB");
    edge(128 << 20, too_large, async |bytes| served(Ecosystem::Npm, KEYS, padded("{}", bytes)).await).await;
    let (server, megabyte) = (Server::start().await, gzip(padded("", 1 << 20)));
    edge(128 << 20, too_large, async |bytes| {
        let content = [megabyte.repeat(bytes >> 20), gzip(padded("", bytes % (1 << 20)))].concat();
        server.reply(KEYS, 200, &[("content-encoding", "gzip")], content);
        Bench::npm(no_rules(), &server).get(&server.at(KEYS)).await
    })
    .await;
    edge(16 << 10, (502, "larger than 16 KiB"), async |bytes| {
        served(Ecosystem::Cargo, "/config.json", padded(r#"{"dl":"http://files.test"}"#, bytes)).await
    })
    .await;
}

#[tokio::test]
async fn all_metadata_in_memory() {
    let server = Server::start().await;
    let (bench, url) = (Bench::npm(no_rules(), &server), server.at(KEYS));
    let (mut unread, site) = (Vec::new(), origin(&url));
    server.put(KEYS, padded("{}", 20 << 20));
    for _ in 0..24 {
        unread.push(bench.gate.handle(&site, Request::get(&url).body(Body::default()).unwrap()).await);
    }
    edge(500 << 20, (503, "holds 500 MiB"), async |bytes| {
        server.put(KEYS, padded("{}", bytes - unread.len() * (20 << 20)));
        Bench::on(&bench.registries).get(&url).await
    })
    .await;
}

#[tokio::test]
async fn versions_in_an_npm_document() {
    edge(200_000, (502, "too many"), async |count| served(Ecosystem::Npm, "/p", undated(count)).await).await;
}

#[tokio::test]
async fn versions_in_a_cargo_index() {
    // Lines that are no release count as well, and cost less to read.
    edge(200_000, (502, "more than 200000 lines"), async |count| {
        served(Ecosystem::Cargo, "/1/p", release("p") + "\n" + &"0\n".repeat(count - 1)).await
    })
    .await;
}

#[tokio::test]
async fn files_on_a_pypi_page() {
    edge(200_000, (502, "too many"), async |count| {
        let others = r#",{"filename":"","url":"a:"}"#.repeat(count - 1);
        let page = format!(r#"{{"files":[{{"filename":"p-1.zip","url":"p-1.zip"}}{others}]}}"#);
        served(Ecosystem::Pypi, "/p/", page).await
    })
    .await;
}

#[tokio::test]
async fn links_on_a_pypi_page() {
    edge(200_000, (502, "more than 200000 files"), async |count| {
        let page = "<a href=p-1.zip>".to_owned() + &"<a href=a:b>".repeat(count - 1);
        served(Ecosystem::Pypi, "/p/", page).await
    })
    .await;
}

#[tokio::test]
async fn redirects() {
    edge(5, (502, "redirects more than 5 times"), async |count| {
        let server = Server::start().await;
        for hop in 0..count {
            server.reply(&format!("/p{hop}"), 302, &[("location", &format!("/p{}", hop + 1))], "");
        }
        server.put(&format!("/p{count}"), undated(1));
        Bench::npm(no_rules(), &server).get(&server.at("/p0")).await
    })
    .await;
}

#[tokio::test]
async fn other_hosts_of_one_registry() {
    edge(64, (502, "more than 64 other hosts"), async |count| {
        let version = |host| format!(r#""1.0.{host}":{{"dist":{{"tarball":"http://h{host}.test/p.tgz"}}}}"#);
        served(Ecosystem::Npm, "/p", format!(r#"{{"versions":{{{}}}}}"#, listed(count, ",", version))).await
    })
    .await;
}

#[tokio::test]
async fn names_and_versions() {
    let unknown = (403, "is refused: only metadata");
    edge(214, unknown, async |bytes| {
        served(Ecosystem::Npm, &format!("/{}", "p".repeat(bytes)), undated(1)).await
    })
    .await;
    edge(64, unknown, async |bytes| {
        let name = "p".repeat(bytes);
        served(Ecosystem::Cargo, &format!("/pp/pp/{name}"), release(&name)).await
    })
    .await;
    edge(128, (403, "no readable version"), async |bytes| {
        let version = format!("1.0.0-{}", "a".repeat(bytes - 6));
        served(Ecosystem::Npm, "/p", json!({"versions": {version: {}}}).to_string()).await
    })
    .await;
}

#[tokio::test]
async fn an_audit_request() {
    let (server, path) = (Server::start().await, "/-/npm/v1/security/advisories/bulk");
    server.put(path, "{}");
    let bench = Bench::npm(no_rules(), &server);
    for encode in [String::into_bytes, gzip] {
        edge(8 << 20, (413, "larger than 8 MiB"), async |bytes| {
            bench.send("POST", &server.at(path), &[], encode(padded("{}", bytes))).await
        })
        .await;
    }
}

#[tokio::test]
async fn held_versions_logged_for_one_listing() {
    for (held, counting_lines) in [(50, 0), (51, 1), (52, 1)] {
        let server = Server::start().await;
        server.put("/p", undated(held));
        let bench = Bench::npm(RuleSettings::default(), &server);
        bench.get(&server.at("/p")).await;
        let (counting, named): (Vec<_>, Vec<_>) =
            bench.denials(Step::Filter).into_iter().partition(|(_, version)| version.is_empty());
        assert_eq!((named.len(), counting.len()), (50, counting_lines));
    }
}

#[tokio::test]
async fn reported_versions_that_are_remembered() {
    let server = Server::start().await;
    let bench = Bench::npm(RuleSettings::default(), &server);
    let new_lines = async |package: usize, versions| {
        server.put(&format!("/p{package}"), undated(versions));
        bench.log.events.lock().clear();
        bench.get(&server.at(&format!("/p{package}"))).await;
        bench.denials(Step::Filter).len()
    };
    for package in 0..16_384 / 32 {
        assert_eq!(new_lines(package, 32).await, 32);
    }
    assert_eq!(new_lines(0, 32).await, 0);
    assert_eq!(new_lines(16_384, 1).await, 1);
    assert_eq!(new_lines(0, 32).await, 32);
}

#[tokio::test]
async fn approved_files_that_are_remembered() {
    let server = Server::start().await;
    let rules = RuleSettings { allowlist_only: true, ..no_rules() };
    let bench = Bench::new(rules, [server.registry(Ecosystem::Apt, "")]);
    bench.log.approves.store(true, Relaxed);
    // This ends each download just after its approval, which saves the time of fetching it.
    bench.log.is_broken.store(true, Relaxed);
    let asks = async |version: usize| {
        bench.get(&server.at(&format!("/pool/p_{version}_all.deb"))).await;
        bench.log.asked.lock().pop().is_some()
    };
    for version in 1..=16_384 {
        assert!(asks(version).await);
    }
    assert_eq!([asks(1).await, asks(16_385).await, asks(1).await], [false, true, true]);
}

#[tokio::test]
async fn tags_moved_in_one_document() {
    for count in [256, 257] {
        let server = Server::start().await;
        let tags = (0..count).map(|number| format!("t{number}")).chain(["latest".into()]);
        let versions = [("1.0.0", OLD), ("1.1.0", &hours_ago(1))];
        server.publish("p", &versions, tags.map(|tag| (tag, "1.1.0")).collect());
        let document = Bench::npm(RuleSettings::default(), &server).get(&server.at("/p")).await.json();
        let tags = document["dist-tags"].as_object().unwrap();
        assert_eq!((tags.len() - 1, &tags["latest"]), (256, &json!("1.0.0")));
    }
}

#[tokio::test]
async fn the_depth_of_the_folder_of_advisories() {
    edge(16, (403, "over 16 folders deep"), async |depth| {
        let (server, folder) = (Server::start().await, tempfile::tempdir().unwrap());
        std::fs::create_dir_all(folder.path().join("a/".repeat(depth))).unwrap();
        server.put("/p", undated(1));
        let rules = RuleSettings { osv_folder: Some(folder.path().into()), ..no_rules() };
        Bench::npm(rules, &server).get(&server.at("/p")).await
    })
    .await;
}
