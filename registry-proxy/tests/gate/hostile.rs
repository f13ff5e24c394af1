//! Seeded properties: no path, pattern or document makes the gate panic, or gets a held file through.

use ic_registry::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::mocks::*;

const HELD: &str = "the held bytes";

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn made_of(parts: &str, most: usize) -> impl Strategy<Value = String> + use<> {
    let parts: Vec<_> = parts.split(' ').map(String::from).collect();
    proptest::collection::vec(select(parts), 0..most).prop_map(|parts| parts.concat())
}

fn bench(server: &Server) -> Bench {
    let bases = Ecosystem::ALL.into_iter().zip(["", "/simple", "/index", "/debian"]);
    let registries: Vec<_> = bases.map(|(ecosystem, path)| server.registry(ecosystem, path)).collect();
    Bench::new(denying(&["p@>=2", "apt:p"]), registries)
}

/// Each document's path and text, and the path of the denied file in it.
fn documents(server: &Server) -> [(&'static str, String, &'static str); 4] {
    // Its links are relative, so that no change to the text can name another host.
    let dist =
        |version| json!({"dist": {"tarball": format!("p/-/p-{version}.tgz"), "integrity": integrity(HELD)}});
    let npm = json!({
        "dist-tags": {"latest": "2.0.0"}, "versions": {"1.0.0": dist("1.0.0"), "2.0.0": dist("2.0.0")},
        "time": {"1.0.0": OLD, "2.0.0": OLD},
    });
    let file =
        |name| json!({"filename": name, "url": format!("../../f/{name}"), "hashes": {}, "upload-time": OLD});
    let pypi = json!({"versions": ["1.0", "2.0"], "files": [file("p-1.0.zip"), file("p-2.0.zip")]});
    let link =
        |name| format!("<a href='../../f/{name}' data-upload-time='{OLD}' data-core-metadata='a=b'>x</a>");
    let line =
        |version| json!({"name": "p", "vers": version, "cksum": sha256(HELD), "pubtime": OLD}).to_string();
    server.put("/index/config.json", json!({"dl": server.at("/dl")}).to_string());
    server.put("/debian/pool/p_2.0_all.deb", HELD);
    let documents = [
        ("/p", npm.to_string(), "/p/-/p-2.0.0.tgz"),
        ("/simple/p/", pypi.to_string(), "/f/p-2.0.zip"),
        ("/simple/p/", link("p-1.0.zip") + &link("p-2.0.zip"), "/f/p-2.0.zip"),
        ("/index/1/p", line("1.0.0") + "\n" + &line("2.0.0"), "/dl/p/2.0.0/download"),
    ];
    for (path, text, held) in &documents {
        server.put(path, text.clone());
        server.put(held, HELD);
    }
    documents
}

#[test]
fn no_path_reaches_a_denied_file() {
    let runtime = runtime();
    let server = runtime.block_on(Server::start());
    let held = documents(&server).map(|(.., held)| held);
    let bases = [(Ecosystem::Npm, ""), (Ecosystem::Pypi, "/simple"), (Ecosystem::Cargo, "/index")];
    let control = Bench::new(no_rules(), bases.map(|(ecosystem, path)| server.registry(ecosystem, path)));
    held.iter().for_each(|path| assert_eq!(runtime.block_on(control.get(&server.at(path))).ok(), HELD));

    let bench = bench(&server);
    let parts = "/ / / p P - @ %2f %25 %ff %c3%a9 %00 %3f ? ; . _ 2.0.0 2.0 .tgz .zip .whl .metadata .deb _all \
                 /-/ simple/ index/ 1/ 3/ dl/ /download debian/ pool/ -/package/ /dist-tags Packages by-hash/";
    let seeds = select([&held[..], &["/", "/debian/pool/p_2.0_all.deb"]].concat());
    let paths = (seeds, any::<Index>(), made_of(parts, 8), select(&["GET", "GET", "HEAD", "POST"][..]));
    let check = |(seed, at, extra, method): (&str, Index, String, &str)| {
        let (before, after) = seed.split_at(1 + at.index(seed.len()));
        let answer =
            runtime.block_on(bench.send(method, &server.at(&format!("{before}{extra}{after}")), &[], ""));
        prop_assert!(answer.text != HELD && !answer.text.trim_end().contains(char::is_control), "{answer:?}");
        Ok(())
    };
    runner(3000).run(&paths, check).unwrap();
}

/// A document, where it is cut, by how much, and what is put there.
type Damage = ((&'static str, String, &'static str), Index, usize, String);

#[test]
fn damaged_metadata_gives_a_well_formed_answer_or_a_refusal() {
    let runtime = runtime();
    let server = runtime.block_on(Server::start());
    let parts = r#"" " , : { } [ ] null 1e999 \u0000 \ud800 \ é 💥 < > ' & # = - . "versions":{}, "files":[], "2.0.0":7, <a <base"#;
    let damage = (select(documents(&server).to_vec()), any::<Index>(), 0..12_usize, made_of(parts, 4));
    let agents = select(&["npm/11", "pip/25", "cargo/1", "curl"][..]);
    let forms = select(&["text/html", "application/vnd.pypi.simple.v1+json"][..]);
    let served = std::cell::Cell::new(0);
    let check = |((document, at, cut, extra), agent, accept): (Damage, _, _)| {
        let (path, mut text, held) = document;
        let at = at.index(text.len());
        text.replace_range(at..text.len().min(at + cut), &extra);
        server.put(path, text);
        let (bench, headers) = (bench(&server), [("user-agent", agent), ("accept", accept)]);
        let answer = runtime.block_on(bench.get_with(&server.at(path), &headers));
        if answer.status == 200 && answer.headers["content-type"].as_bytes().ends_with(b"json") {
            served.set(served.get() + 1);
            prop_assert!(
                serde_json::from_str::<&serde_json::value::RawValue>(&answer.text).is_ok(),
                "{answer:?}"
            );
        }
        prop_assert!([200, 403, 502].contains(&answer.status), "{answer:?}");
        prop_assert_ne!(runtime.block_on(bench.get(&server.at(held))).text, HELD);
        Ok(())
    };
    runner(1000).run(&(damage, agents, forms), check).unwrap();
    assert!(served.get() > 100, "too few documents survived to test the filter");
}

#[test]
fn any_pattern_loads_or_is_named() {
    let parts = "p @ / * ? [ ] { } , ! ^ ~ < > = || - . x 1 0 99999999999999999999 18446744073709551615 é + npm: pypi: cargo: \t";
    let check = |pattern: String| {
        if let Err(error) = Rules::new(denying(&[&pattern])) {
            prop_assert!(error.to_string().starts_with(&format!("{pattern:?}")), "{error}");
        }
        Ok(())
    };
    runner(3000)
        .run(&(select(&["", "p@"][..]), made_of(parts, 8)).prop_map(|(a, b)| a.to_owned() + &b), check)
        .unwrap();
}

#[test]
fn any_version_is_judged() {
    let runtime = runtime();
    let server = runtime.block_on(Server::start());
    let parts = "1 0 . . - + v ! rc post dev a 99999999999999999999 18446744073709551615 é \u{1b}";
    let check = |version: String| {
        let file = format!("p-{version}.zip");
        server.put(
            "/p",
            json!({"dist-tags": {"latest": version}, "versions": {&version: Value::Null}}).to_string(),
        );
        server.put(
            "/simple/p/",
            json!({"files": [{"filename": file, "url": "x"}], "versions": [version]}).to_string(),
        );
        server.put("/index/1/p", json!({"name": "p", "vers": version, "cksum": ""}).to_string());
        let bench = bench(&server);
        for path in ["/p", "/simple/p/", "/index/1/p"] {
            prop_assert_eq!(runtime.block_on(bench.get(&server.at(path))).status, 403);
        }
        prop_assert!(bench.log.events.lock().iter().all(|event| !event.reason.contains(char::is_control)));
        Ok(())
    };
    runner(300).run(&made_of(parts, 8), check).unwrap();
}
