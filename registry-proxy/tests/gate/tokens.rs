//! A token in the path of a registry's URL.

use ic_registry::*;
use serde_json::json;

use crate::mocks::*;

const TOKEN: &str = "Xk3jP9qLm2Zr8TbW";

#[tokio::test]
async fn a_client_installs_through_a_stand_in_and_is_never_shown_the_token() {
    let (server, files) = (Server::start().await, Server::start().await);
    let store = files.at(&format!("/{TOKEN}"));
    let dist = json!({"tarball": format!("{store}/p/-/p-1.0.0.tgz")});
    let release = json!({"name": "p", "vers": "1.0.0", "cksum": sha256("x")});
    server.put(&format!("/{TOKEN}/cargo/1/p"), release.to_string());
    for (ecosystem, base, listing, content, file) in [
        (
            Ecosystem::Npm,
            "npm",
            "p",
            json!({"versions": {"1.0.0": {"dist": dist}}}).to_string(),
            "/p/-/p-1.0.0.tgz",
        ),
        (Ecosystem::Pypi, "simple", "p/", format!("<a href='{store}/p-1.0.zip'>p</a>"), "/p-1.0.zip"),
        (Ecosystem::Cargo, "cargo", "config.json", json!({"dl": store}).to_string(), "/p/1.0.0/download"),
    ] {
        server.put(&format!("/{TOKEN}/{base}/{listing}"), content);
        files.put(&format!("/{TOKEN}{file}"), "x");
        let registry = server.registry(ecosystem, &format!("/{TOKEN}/{base}"));
        let (shown, bench) = (registry.url(), Bench::new(no_rules(), [registry.clone()]));
        let stand_in = shown.path_segments().unwrap().next().unwrap();
        let page = bench.get(&format!("{shown}{listing}")).await;
        assert!(page.ok().contains(&files.at(&format!("/{stand_in}"))), "{page:?}");
        // A lock file that was made outside has the token itself.
        for folder in [stand_in, TOKEN] {
            assert_eq!(bench.get(&files.at(&format!("/{folder}{file}"))).await.ok(), "x");
        }
        let mut said = format!("{registry:?} {page:?}");
        for rest in ["p", stand_in, &format!("{stand_in}/"), &format!("a/b/{stand_in}")] {
            said += &format!("{:?}", bench.get(&format!("{shown}{rest}")).await);
        }
        said += &format!("{:?}", bench.log.events.lock());
        assert!(!said.to_lowercase().contains(&TOKEN.to_lowercase()), "{said}");
    }
}
