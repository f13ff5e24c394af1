use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ic_mitm::Interceptor;
use ic_registry::*;
use serde_json::{Value, json};

use crate::mocks::*;

fn with_dist(server: &Server, path: &str, dist: Value) {
    server.put(path, json!({"versions": {"1.0.0": {"dist": dist}}, "time": {"1.0.0": OLD}}).to_string());
}

#[tokio::test]
async fn a_direct_url_meets_the_same_rules() {
    let server = Server::start().await;
    server.publish("@s/p", &[("1.0.0", OLD), ("1.0.1", OLD), ("1.1.0", &hours_ago(47))], json!({}));
    server.put("/@s/p/-/p-6.6.6.tgz", "unlisted");
    let url = |version| server.at(&format!("/@s/p/-/p-{version}.tgz"));
    assert_eq!(Bench::npm(no_rules(), &server).get(&url("1.1.0")).await.ok(), "1.1.0");
    server.seen();
    let bench = Bench::npm(denying(&["@s/p@1.0.1"]), &server);
    bench.get(&url("1.1.0")).await.refused(403, "within the 2-day quarantine");
    bench.get(&url("1.0.1")).await.refused(403, "is denied by");
    assert_eq!(bench.get(&url("1.0.0")).await.ok(), "1.0.0");
    assert_eq!(server.paths(), ["/@s%2fp", "/@s/p/-/p-1.0.0.tgz"]);
    bench.get(&url("6.6.6")).await.refused(403, "lists no such file");
    bench.get(&server.at("/other/@s/p/-/p-1.0.0.tgz")).await.refused(403, "lists no such file");
    assert_eq!(bench.get(&server.at("/q/-/q-1.0.0.tgz")).await.status, 404);
    let rules: Vec<_> = bench.denials(Step::Download).into_iter().map(|(rule, _)| rule).collect();
    assert_eq!(rules, [Rule::Quarantine, Rule::Denied, Rule::UnknownFile, Rule::UnknownFile]);
}

#[tokio::test]
async fn a_file_newer_than_the_cached_metadata_is_found() {
    let server = Server::start().await;
    let bench = Bench::npm(RuleSettings::default(), &server);
    server.publish("p", &[("1.0.0", OLD)], json!({}));
    bench.get(&server.at("/p")).await.ok();
    server.publish("p", &[("1.0.0", OLD), ("1.0.1", OLD)], json!({}));
    assert_eq!(bench.get(&server.at("/p/-/p-1.0.1.tgz")).await.ok(), "1.0.1");
}

#[tokio::test]
async fn an_approval_covers_one_version_for_one_sandbox_and_never_a_denial() {
    let (server, new) = (Server::start().await, hours_ago(1));
    server.publish("p", &[("1.0.0", OLD), ("1.1.0", &new), ("1.2.0", &new), ("1.3.0", &new)], json!({}));
    let url = |version| server.at(&format!("/p/-/p-{version}.tgz"));
    let bench = Bench::npm(denying(&["p@1.3.0"]), &server);
    bench.log.approves.store(true, Relaxed);
    assert_eq!(bench.get(&url("1.1.0")).await.ok(), "1.1.0");
    assert_eq!(bench.log.events.lock().last().unwrap().rule, Rule::Approved);
    bench.get(&url("1.3.0")).await.refused(403, "is denied");
    bench.log.approves.store(false, Relaxed);
    assert_eq!(bench.get(&url("1.1.0")).await.ok(), "1.1.0");
    bench.get(&url("1.2.0")).await.refused(403, "(declined)");
    let asked: Vec<_> = bench.log.asked.lock().iter().map(|held| held.version.clone().unwrap()).collect();
    assert_eq!(asked, ["1.1.0", "1.2.0"]);
    assert_eq!(bench.get(&server.at("/p")).await.versions(), ["1.0.0", "1.1.0"]);
    Bench::on(&bench.registries).get(&url("1.1.0")).await.refused(403, "is held");
}

#[tokio::test]
async fn a_file_that_is_not_the_listed_one_never_arrives_whole() {
    let server = Server::start().await;
    let path = "/p/-/p-1.0.0.tgz";
    for size in [10, 3 << 20] {
        let content = "x".repeat(size);
        let sha1 =
            hex::encode(ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, content.as_bytes()));
        for (key, digest) in [("integrity", format!("sha1-AAAA {}", integrity(&content))), ("shasum", sha1)] {
            with_dist(&server, "/p", json!({"tarball": server.at(path), key: digest}));
            let bench = Bench::npm(RuleSettings::default(), &server);
            server.put(path, content.clone());
            assert_eq!(bench.get(&server.at(path)).await.ok().len(), size);
            server.put(path, format!("{}y", &content[1..]));
            let answer = bench.get(&server.at(path)).await;
            if size == 10 {
                answer.refused(403, "digest is not the one");
            } else {
                assert!(!answer.is_whole && answer.text.len() <= size - (256 << 10));
            }
            assert_eq!(bench.denials(Step::Download), [(Rule::Digest, "1.0.0".into())]);
        }
    }
    with_dist(&server, "/p", json!({"tarball": server.at(path), "integrity": "sha512-AAAA"}));
    Bench::npm(no_rules(), &server).get(&server.at(path)).await.refused(502, "digest cannot be read");
}

#[tokio::test]
async fn tarballs_are_found_wherever_a_registry_keeps_them() {
    let server = Server::start().await;
    for path in [
        "/feed/@s/p/-/@s/p-1.0.0.tgz",
        "/projects/7/npm/@s/p/-/@s/p-1.0.0.tgz",
        "/download/@s/p/1.0.0/0a1b2c3d",
    ] {
        with_dist(&server, "/feed/@s%2fp", json!({"tarball": server.at(path), "integrity": integrity("x")}));
        server.put(path, "x");
        server.put("/feed/@s/p/-/p-1.0.0.tgz", "x");
        let bench = Bench::new(RuleSettings::default(), [server.registry(Ecosystem::Npm, "/feed/")]);
        assert_eq!(bench.get(&server.at(path)).await.ok(), "x");
        assert_eq!(bench.get(&server.at("/feed/@s/p/-/p-1.0.0.tgz")).await.ok(), "x", "where pnpm looks");
    }
}

#[tokio::test]
async fn other_hosts_serve_only_their_downloads_and_get_no_credential() {
    let (server, files, store) = (Server::start().await, Server::start().await, Server::start().await);
    with_dist(&server, "/ms", json!({"tarball": files.at("/ms-1.0.0.tgz")}));
    with_dist(
        &server,
        "/p",
        json!({"tarball": files.at("/p-1.0.0.tgz?signed"), "integrity": integrity("x")}),
    );
    files.reply("/p-1.0.0.tgz?signed", 302, &[("location", &store.at("/blob"))], "");
    store.put("/blob", "x");
    let registry =
        server.registry(Ecosystem::Npm, "").with_authorization(&"Bearer a-real-token".into()).unwrap();
    let bench = Bench::new(RuleSettings::default(), [registry]);
    assert_eq!(bench.gate.origins(), [origin(&server.url)]);
    tokio::join!(bench.gate.discover(), bench.gate.discover());
    bench.gate.discover().await;
    assert_eq!(bench.gate.origins(), [origin(&server.url), origin(&files.url)]);
    assert_eq!(server.paths(), ["/ms"]);

    assert_eq!(bench.get(&files.at("/p-1.0.0.tgz?canary")).await.ok(), "x");
    assert_eq!(server.seen()[0].headers()["authorization"], "Bearer a-real-token");
    for request in [files.seen(), store.seen()] {
        assert!(!request[0].headers().contains_key("authorization"));
    }
    for path in ["/p", "/elsewhere/p-1.0.0.tgz", "/"] {
        assert_eq!(bench.get(&files.at(path)).await.status, 403, "{path}");
    }
    assert_eq!(files.paths(), [""; 0]);

    *bench.log.denied_port.lock() = Some(origin(&store.url).target.port());
    bench.get(&files.at("/p-1.0.0.tgz")).await.refused(403, "deniedDomains");
    assert_eq!(store.paths(), [""; 0]);
}

#[tokio::test]
async fn a_packages_own_text_cannot_name_a_host() {
    let (server, other) = (Server::start().await, Server::start().await);
    let mut document = server.publish("p", &[("1.0.0", OLD)], json!({}));
    document["versions"]["1.0.0"]["config"] = json!({"dist": {"tarball": other.at("/p.tgz")}});
    server.put("/p", document.to_string());
    let bench = Bench::npm(no_rules(), &server);
    bench.get(&server.at("/p")).await.ok();
    assert_eq!(bench.gate.origins(), [origin(&server.url)]);
}

#[tokio::test]
async fn a_failed_discovery_is_tried_again_later() {
    let (server, files) = (Server::start().await, Server::start().await);
    let bench = Bench::npm(no_rules(), &server);
    server.reply("/ms", 500, &[], "");
    bench.gate.discover().await;
    assert_eq!(server.paths(), ["/ms"]);
    with_dist(&server, "/ms", json!({"tarball": files.at("/ms-1.0.0.tgz")}));
    bench.gate.discover().await;
    assert_eq!(server.paths(), [""; 0]);
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(71)).await;
    tokio::time::resume();
    let found = async {
        while bench.gate.origins().len() < 2 {
            bench.gate.discover().await;
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(50), found).await.unwrap();
}

#[tokio::test]
async fn discovery_can_leave_a_registry_for_later() {
    let (near, far) = (Server::start().await, Server::start().await);
    let bench = Bench::new(no_rules(), [&near, &far].map(|server| server.registry(Ecosystem::Npm, "")));
    bench.gate.discover_among(|own| *own == origin(&near.url)).await;
    assert_eq!((near.paths().len(), far.paths().len()), (1, 0));
    bench.gate.discover().await;
    assert_eq!((near.paths().len(), far.paths().len()), (0, 1));
}
