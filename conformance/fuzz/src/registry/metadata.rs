//! Whatever a registry answers, a client gets a refusal or a well-formed listing that lacks the denied version.

use html5gum::{Token, Tokenizer};
use ic_mcp::Object;
use ic_registry::Ecosystem;
use serde_json::value::RawValue;

use super::Scene;
use crate::runtime::block_on;

const DENIED: &str = "2.0.0";
const DENIED_FILES: [&str; 2] = ["pkg-2.0.0.tar.gz", "pkg-2.0.0-py3-none-any.whl"];
const PAGE_TAGS: [&[u8]; 7] = [b"html", b"head", b"meta", b"title", b"body", b"a", b"br"];

/// A digit picks the document, and the rest is its text.
pub(crate) const SEEDS: &[&[u8]] = &[
    br#"0{"name":"pkg","dist-tags":{"latest":"2.0.0","old":"1.0.0"},"versions":{"1.0.0":{"dist":{"tarball":"ORIGIN/base/pkg/-/pkg-1.0.0.tgz","integrity":"sha512-AAAA"}},"2\u002e0.0":{},"3.0.0-a":{}},"time":{"1.0.0":"2020-01-02T03:04:05Z","2.0.0":"x"}}"#,
    br#"1{"versions":["1.0","2.0.0"],"files":[{"filename":"pkg-1.0.tar.gz","url":"pkg-1.0.tar.gz","hashes":{"md5":"00"},"yanked":"<b>","upload-time":"2020-01-02T03:04:05"},{"filename":"pkg-2.0.0.tar.gz","url":"ORIGIN/b","core-metadata":true}]}"#,
    br#"1<base href="/base/pkg/"><a href="pkg-1.0.tar.gz#sha256=00" data-requires-python="&gt;=3" data-yanked data-size=1>a</a><!-- b --><A HREF='pkg-2.0.0-py3-none-any.whl' data-core-metadata="sha256=00">"#,
    b"2{\"name\":\"pkg\",\"vers\":\"1.0.0\",\"cksum\":\"00\",\"pubtime\":\"2020-01-02T03:04:05Z\"}\r\n\n{\"name\":\"Pkg\",\"vers\":\"2.0.0\",\"cksum\":\"00\",\"yanked\":false}\n",
    br#"3{"dl":"ORIGIN/base/{prefix}/{crate}/{version}?a={sha256-checksum}","auth-required":true}"#,
];

pub(crate) fn check(input: &[u8]) -> bool {
    let Some((choice, text)) = input.split_first() else { return false };
    let (choice, text) = (usize::from(choice % 4), String::from_utf8_lossy(text).into_owned());
    let ecosystem = Ecosystem::ALL[choice.min(2)];
    let serve = move |path: &str| match (choice, path.ends_with("config.json")) {
        (2, true) => r#"{"dl":"ORIGIN/base/{prefix}/{crate}/{version}"}"#.into(),
        (3, false) => r#"{"name":"pkg","vers":"1.0.0","cksum":"00"}"#.into(),
        _ => text.clone(),
    };
    block_on(async {
        let scene = Scene::new(ecosystem, serve).await;
        let served = match ecosystem {
            Ecosystem::Npm => npm(&scene).await,
            Ecosystem::Pypi => pypi(&scene).await,
            _ => cargo(&scene).await,
        };
        served.is_some()
    })
}

fn object(text: &str) -> Object<'_> {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

async fn npm(scene: &Scene) -> Option<()> {
    for agent in ["other", "npm/10"] {
        let listing = scene.get("pkg", &[("user-agent", agent)]).await?;
        let listing = object(&listing);
        assert!(listing.object("versions").expect("it lists versions").get(DENIED).is_none());
    }
    scene.get("pkg/latest", &[]).await;
    scene.get("pkg/-/pkg-1.0.0.tgz", &[]).await;
    Some(())
}

async fn pypi(scene: &Scene) -> Option<()> {
    let as_json = ("accept", "application/vnd.pypi.simple.v1+json");
    let listing = scene.get("pkg/", &[as_json]).await?;
    for file in object(&listing).read::<Vec<&RawValue>>("files").expect("it lists files") {
        let name = Object::parse(file).and_then(|file| file.string("filename"));
        assert!(name.is_none_or(|name| !DENIED_FILES.contains(&name.as_str())));
    }
    // pip is shown a held file as yanked.
    object(&scene.get("pkg/", &[as_json, ("user-agent", "pip/25")]).await?);
    for token in Tokenizer::new(&scene.get("pkg/", &[]).await?).flatten() {
        match token {
            Token::StartTag(tag) => assert!(PAGE_TAGS.contains(&tag.name.as_slice()), "markup got through"),
            Token::String(text) => assert!(DENIED_FILES.iter().all(|it| it.as_bytes() != text.as_slice())),
            _ => {}
        }
    }
    for file in ["pkg-1.0.tar.gz", "pkg-1.0.tar.gz.metadata"] {
        scene.get(&format!("pkg/{file}"), &[]).await;
    }
    assert_eq!(scene.get(&format!("pkg/{}", DENIED_FILES[0]), &[]).await, None);
    Some(())
}

async fn cargo(scene: &Scene) -> Option<()> {
    object(&scene.get("config.json", &[]).await?);
    for agent in ["other", "cargo/1"] {
        for line in scene.get("3/p/pkg", &[("user-agent", agent)]).await?.lines() {
            let line: &RawValue = serde_json::from_str(line).expect("each line is JSON");
            let Some(release) = Object::parse(line) else { continue };
            let is_yanked = agent != "other" && release.read("yanked") == Some(true);
            assert!(release.string("vers").as_deref() != Some(DENIED) || is_yanked, "{line}");
        }
    }
    scene.get("3/p/pkg/1.0.0?a=00", &[]).await;
    Some(())
}
