use std::fs;
use std::path::Path;
use std::sync::Arc;

use ic_mitm::{Dialer, DialerSettings};
use ic_registry::Ecosystem::{Cargo, Npm, Pypi};
use ic_registry::*;
use serde_json::{Value, json};

use crate::mocks::*;

/// Why a version published at `date` is held, if it is.
async fn verdict(
    rules: RuleSettings,
    (ecosystem, name, version): (Ecosystem, &str, &str),
    date: &str,
) -> Option<Rule> {
    let server = Server::start().await;
    let path = match ecosystem {
        Npm => {
            server.publish(name, &[(version, date)], json!({}));
            format!("/{name}")
        }
        Pypi => {
            let file = format!("{}-{version}.tar.gz", name.replace('-', "_"));
            let page = json!({"files": [{"filename": file, "url": file, "upload-time": date}]});
            server.put(&format!("/{name}/"), page.to_string());
            format!("/{name}/")
        }
        _ => {
            let path = format!("/{}/{}/{name}", &name[..2], &name[2..4]);
            server
                .put(&path, json!({"name": name, "vers": version, "cksum": "", "pubtime": date}).to_string());
            path
        }
    };
    let bench = Bench::new(rules, [server.registry(ecosystem, "")]);
    let status = bench.get(&server.at(&path)).await.status;
    let rule = bench.log.events.lock().iter().find(|it| it.decision == Decision::Deny).map(|it| it.rule);
    assert_eq!(status, if rule.is_some() { 403 } else { 200 });
    rule
}

fn allowing(pattern: &str) -> RuleSettings {
    RuleSettings { allowed: vec![pattern.into()], ..RuleSettings::default() }
}

#[tokio::test]
async fn patterns_match_as_each_ecosystem_spells_names_and_ranges() {
    let new = hours_ago(1);
    for (pattern, release, denies, exempts) in [
        ("Left-*", (Npm, "left-pad", "1.0.0"), true, true),
        ("left_pad", (Npm, "left-pad", "1.0.0"), false, false),
        ("*", (Npm, "@s/p", "1.0.0"), false, false),
        ("**", (Npm, "@s/p", "1.0.0"), true, true),
        ("@s/*", (Npm, "@s/p", "1.0.0"), true, true),
        ("{@s,@t}/[!x]@1.x", (Npm, "@t/p", "1.2.0"), true, true),
        ("pypi:left-pad", (Npm, "left-pad", "1.0.0"), false, false),
        (" NPM:p@>=1.2 <2 || 3.0.0 ", (Npm, "p", "3.0.0"), true, true),
        ("p@1.0.0 - 1.5", (Npm, "p", "1.6.0"), false, false),
        ("p@^1.0.0", (Npm, "p", "1.5.0-rc.1"), true, false),
        ("p>=1,<2", (Npm, "p", "1.5.0"), true, true),
        ("p>=1,<2", (Npm, "p", "0.5.0"), false, false),
        ("My__Lib.x", (Pypi, "my-lib-x", "1.0"), true, true),
        ("lib==1.0.*", (Pypi, "lib", "1.0.5"), true, true),
        ("lib@1.0", (Pypi, "lib", "1.0.0"), true, true),
        ("lib@1.0", (Pypi, "lib", "1.0.5"), false, false),
        ("pypi:lib ~=1.4, !=1.5", (Pypi, "lib", "1.5"), false, false),
        ("lib@<2", (Pypi, "lib", "2004d"), true, false),
        ("cargo:My-Crate", (Cargo, "my_crate", "1.0.0"), true, true),
        ("serde@1.0.0", (Cargo, "serde", "1.0.1"), false, false),
        ("serde@1.0.0", (Cargo, "serde", "1.0.0-rc.1"), false, false),
        ("serde@1.0", (Cargo, "serde", "1.7.0"), true, true),
        ("cargo:serde@>=1, <2", (Cargo, "serde", "1.7.0-rc.1"), true, false),
    ] {
        let want = denies.then_some(Rule::Denied);
        assert_eq!(verdict(denying(&[pattern]), release, OLD).await, want, "denying {pattern} {release:?}");
        let want = (!exempts).then_some(Rule::Quarantine);
        assert_eq!(verdict(allowing(pattern), release, &new).await, want, "allowing {pattern} {release:?}");
    }
}

#[tokio::test]
async fn the_first_rule_that_applies_decides() {
    let only = |pattern| RuleSettings { allowlist_only: true, ..allowing(pattern) };
    let days = |quarantine_days| RuleSettings { quarantine_days, ..RuleSettings::default() };
    for (rules, date, want) in [
        (RuleSettings { denied: vec!["p".into()], ..allowing("p") }, OLD.into(), Some(Rule::Denied)),
        (allowing("p"), "no date".into(), None),
        (only("p"), hours_ago(1), None),
        (only("q"), OLD.into(), Some(Rule::NotListed)),
        (only("p@2"), OLD.into(), Some(Rule::NotListed)),
        (days(2), hours_ago(47), Some(Rule::Quarantine)),
        (days(2), hours_ago(49), None),
        (days(2), hours_ago(-1000), Some(Rule::Quarantine)),
        (days(0), hours_ago(-1), None),
        (days(u32::MAX), OLD.into(), Some(Rule::Quarantine)),
    ] {
        assert_eq!(verdict(rules.clone(), (Npm, "p", "1.0.0"), &date).await, want, "{rules:?} {date}");
    }
}

#[test]
fn a_pattern_that_cannot_be_read_is_named() {
    for pattern in [
        "",
        "p@",
        "p@latest",
        "p@1.0 junk",
        "p q",
        "gem:p",
        "apt:p@1.0",
        "pypi:p@^1",
        "npm:p@~=1",
        "[p",
        "!p",
    ] {
        let error =
            Rules::new(denying(&["fine", pattern])).err().unwrap_or_else(|| panic!("{pattern} loads"));
        assert!(matches!(error, RulesError::Pattern { index: 1, .. }));
        assert!(error.to_string().starts_with(&format!("{pattern:?} in deniedPackages: ")), "{error}");
    }
}

fn with_advisories(folder: &Path) -> RuleSettings {
    RuleSettings { osv_folder: Some(folder.into()), ..allowing("**") }
}

fn advisory(id: &str, ecosystem: &str, name: &str, mut affected: Value) -> Value {
    affected["package"] = json!({"ecosystem": ecosystem, "name": name});
    json!({"id": id, "affected": [affected]})
}

#[tokio::test]
async fn malicious_versions_are_refused_even_when_exempt() {
    let folder = tempfile::tempdir().unwrap();
    let range = |events| json!({"ranges": [{"type": "SEMVER", "events": events}]});
    let all = || range(json!([{"introduced": "0"}]));
    let spans = json!([{"fixed": "1.5.0"}, {"introduced": "3.0.0"}, {"introduced": "1.2.0"}, {"last_affected": "3.1.0"}]);
    let mut records = [
        advisory("MAL-1", "npm", "spans", range(spans)),
        advisory("MAL-2", "PyPI", "My_Lib", json!({"versions": ["1.0"]})),
        advisory("MAL-3", "npm", "withdrawn", all()),
        advisory("GHSA-4", "npm", "malware", all()),
        advisory("GHSA-5", "npm", "aliased", json!({})),
        advisory("GHSA-6", "npm", "vulnerable", all()),
        advisory("MAL-7", "npm", "Cased", all()),
        advisory(
            "RUSTSEC-8",
            "crates.test",
            "evil-crate",
            json!({"database_specific": {"categories": ["malicious"]}}),
        ),
    ];
    records[2]["withdrawn"] = json!(OLD);
    records[3]["database_specific"] = json!({"cwe_ids": ["CWE-506"]});
    records[4]["aliases"] = json!(["MAL-5"]);
    fs::create_dir(folder.path().join("deep")).unwrap();
    for (index, record) in records.iter().enumerate() {
        let saved = format!("\u{feff}// by hand\r\n{record}\r\n");
        let (name, text) = if index % 2 == 0 { ("json", record.to_string()) } else { ("JSON", saved) };
        fs::write(folder.path().join(format!("deep/{index}.{name}")), text).unwrap();
    }
    for (release, is_malicious) in [
        ((Npm, "spans", "1.1.0"), false),
        ((Npm, "spans", "1.2.0"), true),
        ((Npm, "spans", "1.5.0"), false),
        ((Npm, "spans", "3.1.0"), true),
        ((Npm, "spans", "3.1.1"), false),
        ((Pypi, "my-lib", "1.0.0"), true),
        ((Pypi, "my-lib", "1.0.1"), false),
        ((Pypi, "malware", "1.0"), false),
        ((Npm, "withdrawn", "1.0.0"), false),
        ((Npm, "malware", "1.0.0"), true),
        ((Npm, "aliased", "1.0.0"), true),
        ((Npm, "vulnerable", "1.0.0"), false),
        ((Npm, "cased", "1.0.0"), false),
        ((Cargo, "evil_crate", "1.0.0"), true),
    ] {
        let want = is_malicious.then_some(Rule::Malicious);
        assert_eq!(verdict(with_advisories(folder.path()), release, OLD).await, want, "{release:?}");
    }
}

#[tokio::test]
async fn advisories_that_cannot_be_read_refuse_every_install() {
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(
        Rules::new(with_advisories(&folder.path().join("none"))),
        Err(RulesError::OsvFolder(_))
    ));
    let load = || Rules::new(with_advisories(folder.path())).unwrap().load_advisories();
    assert_eq!(load(), Ok(0));
    fs::write(folder.path().join("all.zip"), "").unwrap();
    assert_eq!(load().unwrap_err().fix, "unpack it in that folder");
    fs::write(folder.path().join("a.json"), "{\n\"id\": 7}").unwrap();
    assert_eq!(load().unwrap_err().line, Some(2));
    assert_eq!(verdict(with_advisories(folder.path()), (Npm, "p", "1.0.0"), OLD).await, Some(Rule::Fault));
}

#[tokio::test]
async fn sets_of_registries_that_share_their_rules_read_the_advisories_once() {
    let (folder, server) = (tempfile::tempdir().unwrap(), Server::start().await);
    server.publish("p", &[("1.0.0", OLD)], json!({}));
    let file = folder.path().join("a.json");
    fs::write(&file, advisory("MAL-1", "npm", "p", json!({})).to_string()).unwrap();
    let rules = Arc::new(Rules::new(with_advisories(folder.path())).unwrap());
    let bench = || {
        let dialer = Dialer::new(DialerSettings::default());
        Bench::on(&Registries::new(rules.clone(), vec![server.registry(Npm, "")], dialer))
    };
    bench().get(&server.at("/p")).await.refused(403, "MAL-1");
    fs::remove_file(file).unwrap();
    bench().get(&server.at("/p")).await.refused(403, "MAL-1");
    Bench::npm(with_advisories(folder.path()), &server).get(&server.at("/p")).await.ok();
}
