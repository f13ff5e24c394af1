use serde_json::{Value, json};

use crate::mocks::*;

const BULK: &str = "/-/npm/v1/security/advisories/bulk";

/// What the registry receives when the client sends `content`. It has taken down `p` 0.9.0.
async fn forwarded(path: &str, content: Vec<u8>) -> Value {
    let server = Server::start().await;
    let mut document = server.publish("p", &[("1.0.0", OLD), ("2.0.0-rc.1", OLD)], json!({}));
    server.put("/p abbreviated", json!({"versions": document["versions"]}).to_string());
    document["time"]["0.9.0"] = json!(OLD);
    server.put("/p", document.to_string());
    server.publish("@s/p", &[("1.0.0", OLD)], json!({}));
    server.reply(path, 200, &[("content-encoding", "gzip")], gzip(r#"{"p":[{"id":1}]}"#));
    let answer = Bench::npm(no_rules(), &server).send("POST", &server.at(path), &[], content).await;
    assert_eq!(answer.json(), json!({"p": [{"id": 1}]}));
    serde_json::from_slice(server.seen().last().unwrap().body()).unwrap()
}

#[tokio::test]
async fn a_bulk_request_keeps_only_releases_that_the_registry_has_had() {
    let asked = json!({
        "p": ["2.0.0-rc.1", "1.0.0+canary", "canary", null, "1.0.0-canary", "4111.1111.1111", "0.9.0"],
        "@s/p": ["1.0.0"], "a canary": ["1.0.0"], "canary": ["1.0.0"],
    });
    for content in [asked.to_string().into(), gzip(asked.to_string())] {
        let want = json!({"@s/p": ["1.0.0"], "p": ["0.9.0", "1.0.0", "2.0.0-rc.1"]});
        assert_eq!(forwarded(BULK, content).await.to_string(), want.to_string());
    }
}

#[tokio::test]
async fn a_tree_keeps_its_packages_and_nothing_else() {
    let requires = json!({"@s/p": "1.0.0-canary", "canary": "1.0.0"});
    let leaf = json!({"version": "1.0.0", "dev": true, "integrity": "canary", "requires": requires});
    let dependencies = json!({"p": leaf, "@s/p": {"version": "1.0.0"}, "q": {"version": "1.0.0-canary"}});
    let folder = json!({"version": "1.0.0-canary", "requires": {"p": "1.0.0"}, "dependencies": dependencies});
    let asked = json!({
        "name": "canary", "install": ["canary"], "metadata": {"node_version": "canary"},
        "requires": {".": "0.0.0", "a-canary": "0.0.0"}, "dependencies": {".": folder, "a-canary": folder},
    });
    for path in ["/-/npm/v1/security/audits", "/-/npm/v1/security/audits/quick"] {
        let sent = forwarded(path, gzip(asked.to_string())).await;
        assert!(!sent.to_string().contains("canary"), "{sent}");
        for folder in [".", "unnamed-folder-1"] {
            assert_eq!(sent["requires"][folder], "0.0.0");
            assert_eq!(sent["dependencies"][folder]["requires"]["p"], "1.0.0");
            let want =
                json!({"version": "1.0.0", "dev": true, "requires": {"@s/p": "*"}, "dependencies": {}});
            assert_eq!(sent["dependencies"][folder]["dependencies"]["p"], want);
        }
    }
}

#[tokio::test]
async fn attestations_are_asked_only_of_a_real_version() {
    let server = Server::start().await;
    server.publish("p", &[("1.0.0-rc.1", OLD)], json!({}));
    let bench = Bench::npm(no_rules(), &server);
    for (version, want) in [("1.0.0-rc.1", 200), ("1.0.0-canary", 404)] {
        let path = format!("/-/npm/v1/attestations/p@{version}");
        server.put(&path, "{}");
        assert_eq!(bench.get(&server.at(&path)).await.status, want);
        assert_eq!(server.paths().contains(&path), want == 200);
    }
}

#[tokio::test]
async fn a_failed_audit_is_never_shown_as_a_clean_one() {
    let server = Server::start().await;
    let bench = Bench::npm(no_rules(), &server);
    let post = async |content: Vec<u8>| bench.send("POST", &server.at(BULK), &[], content).await;
    post("[1]".into()).await.refused(400, "the audit request is refused");
    post(vec![b' '; 9 << 20]).await.refused(413, "larger than 8 MiB");
    post(gzip(vec![b' '; 9 << 20])).await.refused(413, "larger than 8 MiB");
    let many: serde_json::Map<_, _> = (0..=20_000).map(|at| (format!("p{at}"), json!(["1.0.0"]))).collect();
    post(json!(many).to_string().into()).await.refused(400, "more than 20000 packages");
    assert_eq!(server.paths(), [""; 0]);
    server.reply("/p", 500, &[], "");
    post(r#"{"p": ["1.0.0"]}"#.into()).await.refused(502, "500");
    assert_eq!(post("{}".into()).await.status, 404);
    server.reply(BULK, 500, &[], "{}");
    post("{}".into()).await.refused(502, "500");
}
