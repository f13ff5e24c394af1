//! What leaves for a registry, and what becomes of its failures.

use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ic_mitm::{Dialer, DialerSettings, Lookup, Resolver};
use ic_registry::*;
use serde_json::json;

use crate::mocks::*;

async fn with_package() -> (Server, Bench) {
    let server = Server::start().await;
    server.publish("p", &[("1.0.0", OLD)], json!({}));
    let bench = Bench::npm(RuleSettings::default(), &server);
    (server, bench)
}

#[tokio::test]
async fn only_known_reads_pass() {
    let (server, bench) = with_package().await;
    for (method, path) in [
        ("PUT", "/p"),
        ("POST", "/p"),
        ("DELETE", "/p/-rev/1"),
        ("PUT", "/p/-/p-1.0.0.tgz"),
        ("PUT", "/-/user/org.couchdb.user:me"),
        ("POST", "/-/v1/login"),
        ("PUT", "/-/package/p/dist-tags/latest"),
        ("PUT", "/-/npm/v1/security/audits"),
        ("GET", "/-/v1/search?text=canary"),
        ("GET", "/-/whoami"),
        ("GET", "/p/-/readme.txt"),
        ("GET", "/p%3fcanary"),
        ("GET", "/p%252fq"),
        ("GET", "/"),
    ] {
        bench.send(method, &server.at(path), &[], "canary").await.refused(403, "is refused: only metadata");
    }
    assert_eq!(server.paths(), [""; 0]);
    assert_eq!(bench.denials(Step::Request).len(), 14);
}

#[tokio::test]
async fn nothing_of_the_clients_request_leaves_but_the_name() {
    let (server, bench) = with_package().await;
    server.put("/-/npm/v1/keys", "{}");
    let names =
        ["authorization", "cookie", "user-agent", "accept", "range", "if-none-match", "referer", "x-data"];
    for path in ["/p?canary", "/p/-/p-1.0.0.tgz?canary", "/-/npm/v1/keys?canary"] {
        bench.send("GET", &server.at(path), &names.map(|name| (name, "canary")), "canary").await.ok();
    }
    let seen = server.seen();
    assert_eq!(seen.len(), 3);
    assert!(!format!("{seen:?}").contains("canary"), "{seen:?}");
}

#[tokio::test]
async fn nothing_leaves_unrecorded() {
    let (server, bench) = with_package().await;
    bench.log.is_broken.store(true, Relaxed);
    bench.get(&server.at("/p")).await.refused(403, "the disk is full");
    assert_eq!(server.paths(), [""; 0]);
    Bench::on(&bench.registries).get(&server.at("/p")).await.ok();
    bench.get(&server.at("/p/-/p-1.0.0.tgz")).await.refused(403, "the disk is full");
    assert_eq!(server.paths(), ["/p"]);
}

#[tokio::test]
async fn a_failure_refuses_that_package_with_its_cause() {
    let (server, bench) = with_package().await;
    let bomb = gzip(vec![b' '; 1 << 20]).repeat(129);
    for (status, header, content, want, cause) in [
        (404, None, "no".into(), 404, "404"),
        (500, None, "a canary".into(), 502, "q cannot be installed: the registry answered 500"),
        (401, None, vec![], 403, "credential"),
        (200, None, "<html>".into(), 502, "it is not JSON"),
        (200, None, vec![0xff], 502, "not UTF-8"),
        (200, None, "{}".into(), 502, "no `versions`"),
        (200, None, r#"{"versions":["canary"]}"#.into(), 502, "mistyped"),
        (200, None, r#"{"versions":{},"\u0076ersions":{}}"#.into(), 502, "repeated"),
        (200, None, r#"{"versions":{},"time":{},"time":{}}"#.into(), 502, "`time` twice"),
        (200, None, r#"{"time":{"unpublished":{}}}"#.into(), 404, "404"),
        (200, Some(("content-encoding", "br")), "x".into(), 502, "encoding"),
        (200, Some(("content-encoding", "gzip")), "x".into(), 502, "not valid gzip"),
        (200, Some(("content-encoding", "gzip")), bomb, 502, "larger than 128 MiB"),
        (200, None, vec![0; 129 << 20], 502, "larger than 128 MiB"),
        (302, Some(("location", "/q")), vec![], 502, "redirects more than 5 times"),
        (302, Some(("location", "file:///q")), vec![], 502, "not valid"),
    ] {
        server.reply("/q", status, header.as_slice(), content);
        let answer = Bench::npm(no_rules(), &server).get(&server.at("/q")).await;
        answer.refused(want, cause);
        assert!(!answer.text.contains("canary"));
    }
    assert_eq!(bench.get(&server.at("/p")).await.versions(), ["1.0.0"]);
}

#[tokio::test]
async fn sandboxes_share_one_fetch_and_an_old_copy_is_revalidated() {
    let server = Server::start().await;
    let document = server.publish("p", &[("1.0.0", OLD)], json!({}));
    server.reply("/p", 200, &[("etag", "\"1\"")], document.to_string());
    let (one, url) = (Bench::npm(no_rules(), &server), server.at("/p"));
    let other = Bench::on(&one.registries);
    let answers = tokio::join!(one.get(&url), other.get(&url), one.get(&url));
    assert_eq!([answers.0.json(), answers.1.json(), answers.2.json()], [(); 3].map(|()| document.clone()));
    assert_eq!(server.paths(), ["/p"]);
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(31)).await;
    tokio::time::resume();
    assert_eq!(one.get(&url).await.json(), document);
    assert_eq!(server.seen()[0].headers()["if-none-match"], "\"1\"");
}

#[tokio::test]
async fn a_credential_in_the_url_is_sent_and_never_shown() {
    let server = Server::start().await;
    server.put("/p", r#"{"versions":{},"echo":"pass@word-1"}"#);
    let registry = Registry::new(Ecosystem::Npm, &server.url.replace("//", "//me:pass%40word-1@")).unwrap();
    assert_eq!(registry.url().as_str(), server.at("/"));
    assert!(!format!("{registry:?}").contains("bWU6"));
    assert_eq!(Bench::new(no_rules(), [registry]).get(&server.at("/p")).await.json()["echo"], "***********");
    assert_eq!(server.seen()[0].headers()["authorization"], "Basic bWU6cGFzc0B3b3JkLTE=");
}

/// The registry's name has no address here, and is reached through the user's proxy.
struct OnlyFiles;

impl Resolver for OnlyFiles {
    fn resolve<'a>(&'a self, name: &'a str) -> Lookup<'a> {
        let private = IpAddr::from([10, 0, 0, 9]);
        let found = match name {
            "files.test" => Some(vec![IpAddr::from([127, 0, 0, 1])]),
            "private.test" => Some(vec![private]),
            "link.test" => Some(vec![private, IpAddr::from([169, 254, 0, 9])]),
            _ => None,
        };
        Box::pin(async { found.ok_or_else(|| std::io::Error::other("no such name")) })
    }
}

#[tokio::test]
async fn a_link_may_be_private_only_if_the_registry_is() {
    let (server, files) = (Server::start().await, Server::start().await);
    let link = files.at("/p").replace("127.0.0.1", "files.test");
    files.put("/p", r#"{"versions":{}}"#);
    for asked in ["/p", "http://public.test/p"] {
        server.reply(asked, 302, &[("location", &link)], "");
    }
    for (base, want, reached) in [(server.url.as_str(), 200, 1), ("http://public.test", 403, 0)] {
        let (http_proxy, no_proxy) = (Some(server.url.clone()), Some("files.test,127.0.0.1".into()));
        let dialer =
            Dialer::with_resolver(DialerSettings { http_proxy, no_proxy, ..Default::default() }, OnlyFiles);
        let registry = Registry::new(Ecosystem::Npm, base).unwrap();
        let bench = Bench::on(&Registries::new(Rules::new(no_rules()).unwrap(), vec![registry], dialer));
        let answer = bench.get(&format!("{base}/p")).await;
        assert_eq!((answer.status, files.seen().len()), (want, reached), "{answer:?}");
    }
}

/// Whatever passes goes to the mock, as the user's proxy, so no address is dialled even if the check is gone.
#[tokio::test]
async fn a_private_registry_never_leads_to_a_link_local_address() {
    for (host, passes) in
        [("private.test", true), ("link.test", false), ("169.254.0.9", false), ("[fe80::9]", false)]
    {
        let server = Server::start().await;
        let (file, moved) = (format!("http://{host}/p-1.0.0.tgz"), format!("http://{host}/q"));
        server.put("/p", json!({"versions": {"1.0.0": {"dist": {"tarball": file}}}}).to_string());
        server.reply("/q", 302, &[("location", &moved)], "");
        server.put(&file, "x");
        server.put(&moved, r#"{"versions":{}}"#);
        let settings = DialerSettings { http_proxy: Some(server.url.clone()), ..Default::default() };
        let (rules, list) = (Rules::new(no_rules()).unwrap(), vec![server.registry(Ecosystem::Npm, "")]);
        let bench = Bench::on(&Registries::new(rules, list, Dialer::with_resolver(settings, OnlyFiles)));
        bench.get(&server.at("/p")).await.ok();
        for (asked, sent) in [(&file, &file), (&server.at("/q"), &moved)] {
            let answer = bench.get(asked).await;
            assert_eq!(answer.status, if passes { 200 } else { 403 }, "{answer:?}");
            assert_eq!(server.paths().contains(sent), passes, "{sent}");
        }
    }
}

#[tokio::test]
async fn ecosystems_share_an_origin() {
    let server = Server::start().await;
    server.publish("p", &[("1.0.0", OLD)], json!({}));
    server.put("/scoped/p", r#"{"versions":{},"from":"scoped"}"#);
    server.put("/simple/p/", r#"<a href="../../files/p-1.0.tar.gz">p</a>"#);
    server.put("/files/p-1.0.tar.gz", "sdist");
    server.put("/debian/dists/stable/InRelease", "signed");
    let bases = [
        (Ecosystem::Npm, ""),
        (Ecosystem::Npm, "/scoped"),
        (Ecosystem::Pypi, "/simple"),
        (Ecosystem::Apt, "/debian"),
    ];
    let bench = Bench::new(no_rules(), bases.map(|(ecosystem, path)| server.registry(ecosystem, path)));
    for (path, want) in [
        ("/p", "1.0.0"),
        ("/p/-/p-1.0.0.tgz", "1.0.0"),
        ("/scoped/p", "scoped"),
        ("/files/p-1.0.tar.gz", "sdist"),
        ("/simple/p/", "Links for p"),
        ("/debian/dists/stable/InRelease", "signed"),
    ] {
        assert!(bench.get(&server.at(path)).await.ok().contains(want), "{path}");
    }
}
