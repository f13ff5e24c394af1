use ic_registry::*;
use serde_json::{Value, json};

use crate::mocks::*;

fn line(version: &str, date: Value) -> String {
    json!({"name": "My_Crate", "vers": version, "cksum": sha256(version), "yanked": false, "pubtime": date})
        .to_string()
}

async fn index(dl: &str) -> (Server, [String; 4]) {
    let server = Server::start().await;
    let lines = [
        line("1.0.0+b", json!(OLD)),
        "{broken".into(),
        line("1.0.1", Value::Null),
        line("1.1.0", json!(hours_ago(1))),
    ];
    server.put("/index/my/_c/my_crate", lines.join("\n") + "\n");
    server.put("/index/config.json", json!({"dl": dl, "auth-required": true}).to_string());
    (server, lines)
}

fn registry(server: &Server) -> Registry {
    Registry::new(Ecosystem::Cargo, &format!("sparse+{}/index/", server.url)).unwrap()
}

#[tokio::test]
async fn held_and_malformed_lines_leave_the_index() {
    let (server, lines) = index("http://files.test").await;
    let url = server.at("/index/my/_c/my_crate");
    assert_eq!(Bench::new(no_rules(), [registry(&server)]).get(&url).await.ok().lines().count(), 3);
    let bench = Bench::new(RuleSettings::default(), [registry(&server)]);
    assert_eq!(bench.get(&url).await.ok(), format!("{}\n", lines[0]));
    let for_cargo = bench.get_with(&url, &[("user-agent", "cargo/1.95.0")]).await;
    let yanked: Vec<_> = for_cargo.ok().lines().map(|line| line.contains(r#""yanked":true"#)).collect();
    assert_eq!(yanked, [false, true, true]);
    Bench::new(denying(&["my-crate"]), [registry(&server)]).get(&url).await.refused(403, "is denied");

    for (path, want) in
        [("/1/a", 404), ("/2/ab", 404), ("/3/a/abc", 404), ("/xx/yy/my_crate", 403), ("/3/abc", 403)]
    {
        assert_eq!(bench.get(&server.at(&format!("/index{path}"))).await.status, want, "{path}");
    }
    server.put("/index/1/b", "<html>");
    bench.get(&server.at("/index/1/b")).await.refused(502, "no line of it");
    assert_eq!(bench.send("PUT", &server.at("/api/v1/crates/new"), &[], "x").await.status, 403);
}

#[tokio::test]
async fn cargo_is_not_asked_for_a_token_that_the_gateway_holds() {
    let (server, _) = index("http://files.test").await;
    let url = server.at("/index/config.json");
    assert_eq!(Bench::new(no_rules(), [registry(&server)]).get(&url).await.json()["auth-required"], true);
    let with_token = registry(&server).with_authorization(&"a-real-token".into()).unwrap();
    assert_eq!(
        Bench::new(no_rules(), [with_token]).get(&url).await.json(),
        json!({"dl": "http://files.test"})
    );
}

#[tokio::test]
async fn downloads_follow_the_template_and_the_rules() {
    let files = Server::start().await;
    for (template, shape) in [
        ("/crates", "/crates/My_Crate/VERSION/download"),
        ("/{prefix}/{crate}-{version}.crate", "/My/_C/My_Crate-VERSION.crate"),
        ("/{lowerprefix}/{crate}/{sha256-checksum}", "/my/_c/My_Crate/SUM"),
        ("/get?name={crate}&v={version}", "/get?name=My_Crate&v=VERSION"),
    ] {
        let (server, _) = index(&files.at(template)).await;
        let bench = Bench::new(RuleSettings::default(), [registry(&server)]);
        bench.gate.discover().await;
        let get = async |version: &str, content: &'static str| {
            let path = shape.replace("VERSION", version).replace("SUM", &sha256(version));
            files.put(&path, content);
            bench.get(&files.at(&path)).await
        };
        assert_eq!(get("1.0.0+b", "1.0.0+b").await.ok(), "1.0.0+b");
        get("1.0.0+b", "swapped").await.refused(403, "digest");
        get("1.0.1", "1.0.1").await.refused(403, "no readable date");
        get("1.1.0", "1.1.0").await.refused(403, "is held until");
        get("9.0.0", "9.0.0").await.refused(403, "lists no such file");
        assert_eq!(files.seen().len(), 2);
    }
}
