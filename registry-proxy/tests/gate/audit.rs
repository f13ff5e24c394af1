use serde_json::{Value, json};

use crate::mocks::*;

const BULK: &str = "/-/npm/v1/security/advisories/bulk";

/// What the registry receives when the client sends `content`.
async fn forwarded(path: &str, content: Vec<u8>) -> Value {
    let server = Server::start().await;
    server.reply(path, 200, &[("content-encoding", "gzip")], gzip(r#"{"p":[{"id":1}]}"#));
    let answer = Bench::npm(no_rules(), &server).send("POST", &server.at(path), &[], content).await;
    assert_eq!(answer.json(), json!({"p": [{"id": 1}]}));
    serde_json::from_slice(server.seen()[0].body()).unwrap()
}

#[tokio::test]
async fn a_bulk_request_keeps_only_valid_names_and_versions() {
    let asked = json!({"p": ["1.0.0+canary", "canary", null, "2.0.0-rc.1"], "@s/p": ["1.0.0"], "a canary": ["1.0.0"]});
    for content in [asked.to_string().into(), gzip(asked.to_string())] {
        assert_eq!(forwarded(BULK, content).await, json!({"p": ["1.0.0", "2.0.0-rc.1"], "@s/p": ["1.0.0"]}));
    }
}

#[tokio::test]
async fn a_tree_keeps_its_packages_and_nothing_else() {
    let leaf = json!({"version": "1.0.0", "dev": true, "integrity": "canary", "requires": {"q": "canary"}});
    let folder = json!({"version": "canary", "requires": {"p": "1.0.0"}, "dependencies": {"p": leaf}});
    let asked = json!({
        "name": "canary", "install": ["canary"], "metadata": {"node_version": "canary"},
        "requires": {".": "0.0.0", "a canary": "0.0.0"}, "dependencies": {".": folder, "a canary": folder},
    });
    for path in ["/-/npm/v1/security/audits", "/-/npm/v1/security/audits/quick"] {
        let sent = forwarded(path, gzip(asked.to_string())).await;
        assert!(!sent.to_string().contains("canary"), "{sent}");
        for folder in [".", "unnamed-folder-1"] {
            assert_eq!(sent["requires"][folder], "0.0.0");
            let want = json!({"version": "1.0.0", "dev": true, "requires": {"q": "*"}, "dependencies": {}});
            assert_eq!(sent["dependencies"][folder]["dependencies"]["p"], want);
        }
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
    assert_eq!(server.paths(), [""; 0]);
    assert_eq!(post("{}".into()).await.status, 404);
    server.reply(BULK, 500, &[], "{}");
    post("{}".into()).await.refused(502, "500");
}
