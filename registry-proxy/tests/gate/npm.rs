use ic_registry::*;
use serde_json::json;

use crate::mocks::*;

const SHORT: (&str, &str) = ("accept", "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8");
const NPM: (&str, &str) = ("user-agent", "npm/11.0.0 node/v22.0.0");

async fn with_fresh_latest(name: &str) -> Server {
    let server = Server::start().await;
    server.publish(name, &[("1.0.0", OLD), ("1.1.0", &hours_ago(1))], json!({"latest": "1.1.0"}));
    server
}

#[tokio::test]
async fn a_fresh_version_leaves_the_document_and_is_reported_once() {
    let server = with_fresh_latest("@s/p").await;
    assert_eq!(Bench::npm(no_rules(), &server).get(&server.at("/@s/p")).await.versions(), ["1.0.0", "1.1.0"]);
    let bench = Bench::npm(RuleSettings::default(), &server);
    for path in ["/@s/p", "/@s%2fp", "/@s%2Fp", "/%40s%2fp/"] {
        let answer = bench.get(&server.at(path)).await;
        assert_eq!(answer.json()["dist-tags"], json!({"latest": "1.0.0"}));
        assert!(!answer.text.contains("1.1.0"), "{}", answer.text);
    }
    assert_eq!(bench.denials(Step::Filter), [(Rule::Quarantine, "1.1.0".into())]);
    let event = bench.log.events.lock().last().cloned().unwrap();
    assert!(event.reason.starts_with(&format!("@s/p@1.1.0 is held until {}", event.until.unwrap())));
    assert!(event.reason.ends_with("add 'npm:@s/p@1.1.0' to packageInstall.allowedPackages"));
}

#[tokio::test]
async fn what_is_not_held_keeps_its_bytes() {
    let server = Server::start().await;
    let kept = r#""1.0.0" : { "z":1.50, "a":"\u00e9" } ,  "1.0.1":{"big":12345678901234567890123}"#;
    let time = format!(r#""time": {{"0.9.0":"{OLD}","1.0.0":"{OLD}","1.0.1":"{OLD}"}}"#);
    let document = format!(r#"{{ "z": 1e3, "versions": {{ "0.9.0": {{}}, {kept} }}, {time}, "a": [ 1 ] }}"#);
    server.reply(
        "/p",
        200,
        &[("etag", "\"1\""), ("content-encoding", "gzip")],
        gzip(format!("\u{feff}{document}")),
    );
    assert_eq!(Bench::npm(RuleSettings::default(), &server).get(&server.at("/p")).await.ok(), document);
    let answer = Bench::npm(denying(&["p@0.9.0"]), &server).get(&server.at("/p")).await;
    let time = format!(r#""time":{{"1.0.0":"{OLD}","1.0.1":"{OLD}"}}"#);
    assert_eq!(answer.ok(), format!(r#"{{"z": 1e3,"versions":{{{kept}}},{time},"a": [ 1 ]}}"#));
    assert!(!answer.headers.contains_key("etag"));
}

#[tokio::test]
async fn tags_move_down_within_their_line() {
    let (server, new) = (Server::start().await, hours_ago(1));
    let old = ["1.2.0", "1.9.0", "1.10.0", "2.0.0", "2.1.0-dev.9", "3.0.0", "4.0.0-beta.1", "4.0.0-alpha.7"];
    let fresh = ["1.11.0", "2.1.0", "4.0.0-beta.2", "4.0.0-rc.1", "5.0.0", "0.1.0"];
    let versions: Vec<_> =
        old.map(|it| (it, OLD)).into_iter().chain(fresh.map(|it| (it, new.as_str()))).collect();
    for (why, tag, from, to) in [
        ("not a nightly, and not above the original", "latest", "2.1.0", Some("2.0.0")),
        ("by number, not by text", "latest", "1.11.0", Some("1.10.0")),
        ("a stable one even for a prerelease", "latest", "4.0.0-beta.2", Some("3.0.0")),
        ("nothing below", "latest", "0.1.0", None),
        ("its own channel", "beta", "4.0.0-beta.2", Some("4.0.0-beta.1")),
        ("no other channel", "next", "4.0.0-rc.1", None),
        ("its own major", "lts", "1.11.0", Some("1.10.0")),
        ("no other major", "five", "5.0.0", None),
        ("not held", "old", "1.2.0", Some("1.2.0")),
    ] {
        server.publish("p", &versions, json!({tag: from}));
        let bench = Bench::npm(RuleSettings::default(), &server);
        assert_eq!(bench.get(&server.at("/p")).await.json()["dist-tags"][tag].as_str(), to, "{why}");
        assert_eq!(bench.get(&server.at("/-/package/p/dist-tags")).await.json()[tag].as_str(), to, "{why}");
    }
}

#[tokio::test]
async fn the_abbreviated_form_is_the_registrys_own_and_is_dated_by_the_full_one() {
    let server = with_fresh_latest("p").await;
    let short = json!({"modified": OLD, "versions": {"1.0.0": {"hasInstallScript": true}, "1.1.0": {}}});
    let kind = "application/vnd.npm.install-v1+json";
    server.reply("/p abbreviated", 200, &[("content-type", kind)], short.to_string());
    let answer = Bench::npm(RuleSettings::default(), &server).get_with(&server.at("/p"), &[SHORT]).await;
    assert_eq!(answer.json(), json!({"modified": OLD, "versions": {"1.0.0": {"hasInstallScript": true}}}));
    assert_eq!(answer.headers["content-type"], kind);
    assert_eq!(server.seen().len(), 2);
    assert_eq!(Bench::npm(no_rules(), &server).get_with(&server.at("/p"), &[SHORT]).await.json(), short);
    assert_eq!(server.seen().len(), 1, "no dates are needed");
}

#[tokio::test]
async fn one_versions_document_is_judged_too() {
    let server = with_fresh_latest("@s/p").await;
    let bench = Bench::npm(RuleSettings::default(), &server);
    assert_eq!(bench.get(&server.at("/@s/p/1.0.0")).await.json()["version"], "1.0.0");
    assert_eq!(bench.get(&server.at("/@s%2fp/latest")).await.json()["version"], "1.0.0");
    bench.get(&server.at("/@s/p/1.1.0")).await.refused(403, "is held until");
    assert_eq!(bench.get(&server.at("/@s/p/9.0.0")).await.status, 404);
}

#[tokio::test]
async fn npm_is_told_why_where_it_prints() {
    let server = with_fresh_latest("p").await;
    let bench = Bench::npm(RuleSettings::default(), &server);
    let answer = bench.get_with(&server.at("/p"), &[NPM]).await;
    let restrictions = &answer.json()["policyRestrictions"];
    assert_eq!(restrictions["versions"], json!({"1.1.0": {"name": "p", "version": "1.1.0"}}));
    assert!(restrictions["message"].as_str().unwrap().starts_with("ic-gateway: p@1.1.0 is held until"));
    assert_eq!(answer.headers["npm-notice"], restrictions["message"].as_str().unwrap());
    assert_eq!(answer.headers["cache-control"], "no-store");
    let for_npx = bench.get_with(&server.at("/p"), &[NPM, ("npm-command", "exec")]).await;
    assert_eq!(for_npx.headers["cache-control"], "max-age=0");
}

#[tokio::test]
async fn a_package_with_no_version_left_is_refused_with_the_cause() {
    let server = Server::start().await;
    for date in [json!(null), json!("last Tuesday"), json!(1_500_000_000), json!("1970-01-01T00:00:00Z")] {
        let mut document = server.publish("p", &[("1.0.0", OLD)], json!({}));
        document["time"]["1.0.0"] = date;
        server.put("/p", document.to_string());
        let bench = Bench::npm(RuleSettings::default(), &server);
        bench.get(&server.at("/p")).await.refused(403, "no readable date");
        bench.get(&server.at("/p/-/p-1.0.0.tgz")).await.refused(403, "no readable date");
        assert_eq!(Bench::npm(no_rules(), &server).get(&server.at("/p")).await.versions(), ["1.0.0"]);
    }
}

#[tokio::test]
async fn a_denied_name_is_not_even_looked_up() {
    let server = with_fresh_latest("p").await;
    let bench = Bench::npm(denying(&["P"]), &server);
    for path in ["/p", "/p/1.0.0", "/p/-/p-1.0.0.tgz"] {
        let answer = bench.get(&server.at(path)).await;
        answer.refused(403, r#"{"error":"ic-gateway: p is denied by 'P' in packageInstall.deniedPackages"#);
        assert!(answer.phrase.unwrap().contains("is denied by"));
    }
    assert_eq!(server.paths(), [""; 0]);
}

#[tokio::test]
async fn a_long_list_of_held_versions_is_counted() {
    let server = Server::start().await;
    let numbers: Vec<_> = (0..1000).map(|patch| format!("1.0.{patch}")).collect();
    server.publish("p", &numbers.iter().map(|it| (it.as_str(), OLD)).collect::<Vec<_>>(), json!({}));
    let bench = Bench::npm(denying(&["p@>1.0.0"]), &server);
    assert_eq!(bench.get(&server.at("/p")).await.versions(), ["1.0.0"]);
    assert_eq!(bench.denials(Step::Filter).len(), 51);
    assert_eq!(bench.denials(Step::Filter)[0].1, "1.0.999");
    assert_eq!(bench.log.events.lock().last().unwrap().reason, "949 more versions of p are held");
}
