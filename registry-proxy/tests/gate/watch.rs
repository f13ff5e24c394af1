//! Registries that the gateway was not told of, on hosts that the sandbox may reach.

use ic_mitm::HostRules;
use ic_registry::*;
use serde_json::json;

use crate::mocks::*;

const NPM: [(&str, &str); 2] = [("user-agent", "npm/11"), ("pacote-req-type", "packument")];
const UV: [(&str, &str); 2] = [("user-agent", "uv/0.9"), ("accept", "application/vnd.pypi.simple.v1+json")];
const CARGO: [(&str, &str); 1] = [("user-agent", "cargo/1.95")];

fn watching(rules: RuleSettings, known: Vec<Registry>, allowed: &[&Server]) -> Bench {
    let allowed: Vec<_> = allowed.iter().map(|server| server.url.trim_start_matches("http://")).collect();
    let bench = Bench::new(rules, known);
    Bench { watcher: Some(Watcher::new(&bench.gate, HostRules::new(&allowed, &[""; 0]).unwrap())), ..bench }
}

fn publish_wheel(index: &Server, files: &Server) -> String {
    let url = files.at("/f/p-1.0-py3-none-any.whl");
    let file =
        json!({"filename": "p-1.0-py3-none-any.whl", "url": url, "hashes": {}, "upload-time": hours_ago(0)});
    let page = json!({"meta": {"api-version": "1.1"}, "name": "p", "files": [file]});
    index.reply("/a/simple/p/", 200, &[("content-type", UV[1].1)], page.to_string());
    files.put("/f/p-1.0-py3-none-any.whl", "x");
    url
}

#[tokio::test]
async fn a_registry_is_known_by_what_its_client_asks() {
    let server = Server::start().await;
    server.publish("@s/p", &[("1.0.0", OLD), ("1.1.0", &hours_ago(0))], json!({}));
    let wheel = publish_wheel(&server, &server);
    let release = json!({"name": "p", "vers": "1.0.0", "cksum": sha256("x"), "pubtime": hours_ago(0)});
    server.put("/c/config.json", json!({"dl": server.at("/dl")}).to_string());
    server.put("/c/1/p", release.to_string());
    server.put("/dl/p/1.0.0/download", "x");
    for (headers, listing, file) in [
        (&NPM[..], Some("/@s%2fp"), server.at("/@s/p/-/p-1.1.0.tgz")),
        (&[], None, server.at("/@s/p/-/p-1.1.0.tgz")),
        (&UV, Some("/a/simple/p/"), wheel),
        (&CARGO, Some("/c/config.json"), server.at("/dl/p/1.0.0/download")),
    ] {
        for (rules, want) in [(no_rules(), 200), (RuleSettings::default(), 403)] {
            let bench = watching(rules, vec![], &[&server]);
            if let Some(listing) = listing {
                bench.get_with(&server.at(listing), headers).await.ok();
            }
            let answer = bench.get_with(&file, &headers[..headers.len().min(1)]).await;
            assert_eq!(
                (answer.status, answer.text.contains("is held until")),
                (want, want == 403),
                "{answer:?}"
            );
        }
    }
    let bench = watching(RuleSettings::default(), vec![], &[&server]);
    assert_eq!(bench.get_with(&server.at("/@s%2fp"), &NPM).await.versions(), ["1.0.0"]);
    let yarn = [("user-agent", "got (its home page)"), ("accept", "application/json")];
    for (projects, want) in [(vec![], 2), (vec![server.registry(Ecosystem::Npm, "")], 1)] {
        let bench = watching(RuleSettings::default(), vec![], &[&server]);
        *bench.log.projects.lock() = projects;
        assert_eq!(bench.get_with(&server.at("/@s%2fp"), &yarn).await.versions().len(), want);
    }
    bench.get_with(&server.at("/dl/p/1.0.0/download"), &CARGO).await.refused(403, "no known registry lists");
}

#[tokio::test]
async fn a_locked_file_is_judged_by_its_registry_or_refused() {
    let (index, files) = (Server::start().await, Server::start().await);
    let (wheel, registry) = (publish_wheel(&index, &files), index.registry(Ecosystem::Pypi, "/a/simple"));
    let get = async |known: Vec<Registry>, projects: Vec<Registry>, allowed: &[&Server]| {
        let bench = watching(RuleSettings::default(), known, allowed);
        *bench.log.projects.lock() = projects;
        bench.get_with(&wheel, &UV[..1]).await
    };
    assert_eq!(get(vec![], vec![], &[&files]).await.ok(), "x", "a plain URL");
    get(vec![], vec![registry.clone()], &[&files]).await.refused(403, "is not in allowedDomains");
    assert_eq!(index.paths(), [""; 0], "a project's file opens no host");
    get(vec![], vec![registry.clone()], &[&files, &index]).await.refused(403, "is held until");
    get(vec![registry], vec![], &[&files]).await.refused(403, "is held until");
}

#[tokio::test]
async fn it_gets_the_clients_own_login_and_leads_to_no_other_host() {
    let (server, own, other) = (Server::start().await, Server::start().await, Server::start().await);
    let users = own.registry(Ecosystem::Npm, "").with_authorization(&"Bearer users".into()).unwrap();
    server.reply("/p", 302, &[("location", &other.at("/p"))], "");
    other.publish("p", &[("1.0.0", OLD)], json!({}));
    let (url, headers) = (server.at("/p"), [NPM[1], ("authorization", "Bearer projects")]);
    let bench = watching(no_rules(), vec![users.clone()], &[&server]);
    bench.get_with(&url, &headers).await.refused(403, "is not in allowedDomains");
    assert_eq!(server.seen()[0].headers()["authorization"], "Bearer projects");
    assert_eq!(other.paths(), [""; 0]);
    watching(no_rules(), vec![users], &[&server, &other]).get_with(&url, &headers).await.ok();
    assert!(!other.seen()[0].headers().contains_key("authorization"));
}

#[tokio::test]
async fn every_other_request_passes_as_it_is() {
    let server = Server::start().await;
    let bench = watching(RuleSettings::default(), vec![], &[&server]);
    server.put("/owner/repo/tar.gz/v1", gzip("files"));
    let yarn = [("user-agent", "yarn/1"), ("accept", "application/vnd.npm.install-v1+json")];
    bench.get_with(&server.at("/owner/repo/tar.gz/v1"), &yarn).await.ok();
    let folder = "<a href='p-1.0.zip'>p</a>";
    for (method, path, headers) in [
        ("GET", "/wheels/", &UV[..]),
        ("GET", "/wheels/p-1.0.zip", &UV[..1]),
        ("GET", "/owner/repo/tar.gz/main?x=1", &NPM[..1]),
        ("GET", "/owner/repo/-/raw/main/p.tgz", &[]),
        ("PUT", "/p", &NPM),
    ] {
        server.put(path, folder);
        assert_eq!(bench.send(method, &server.at(path), headers, "").await.ok(), folder, "{path}");
    }
}
