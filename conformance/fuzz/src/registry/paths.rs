//! Whatever path a client asks for, the registry gets only plain paths under its base URL, and none of a denied file.

use ic_registry::Ecosystem;
use percent_encoding::percent_decode_str;

use super::{BASE, Scene};
use crate::runtime::block_on;

/// A digit picks the ecosystem, and the rest follows the base URL.
pub(crate) const SEEDS: &[&[u8]] = &[
    b"0pkg",
    b"0@scope%2fpkg/latest?write=true",
    b"0pkg/-/pkg-1.0.0.tgz",
    b"0pkg/-/pkg-2.0.0.tgz",
    b"0-/package/pkg/dist-tags",
    b"0-/npm/v1/attestations/@scope/pkg@1.0.0",
    b"1Pkg/",
    b"1files/pkg-1.0.0-py3-none-any.whl.metadata",
    b"1files/pkg-2.0.0.tar.gz",
    b"2config.json",
    b"23/p/pkg",
    b"2files/pkg/1.0.0/download",
    b"2files/pkg/2.0.0/download",
    b"3dists/stable/main/binary-amd64/Packages.xz",
    b"3dists/stable/main/Contents-all.diff/T-2024-01-01.gz",
    b"3pool/main/p/pkg_1.0.0%2bb1_all.deb",
    b"3pool/main/b/bad_1.0.0.orig.tar.gz",
];

const PACKUMENT: &str = r#"{"dist-tags":{"latest":"2.0.0"},"versions":{
    "1.0.0":{"dist":{"tarball":"ORIGIN/base/pkg/-/pkg-1.0.0.tgz"}},
    "2.0.0":{"dist":{"tarball":"ORIGIN/base/pkg/-/pkg-2.0.0.tgz"}}}}"#;
const PAGE: &str = r#"<a href="../files/pkg-1.0.0-py3-none-any.whl"><a href="../files/pkg-2.0.0.tar.gz">"#;
const INDEX: &str = r#"{"name":"pkg","vers":"1.0.0","cksum":"0000000000000000000000000000000000000000000000000000000000000000"}
{"name":"pkg","vers":"2.0.0","cksum":"0000000000000000000000000000000000000000000000000000000000000000"}"#;
const DENIED_FILES: [&str; 3] = ["pkg/-/pkg-2.0.0.tgz", "files/pkg-2.0.0.tar.gz", "files/pkg/2.0.0/download"];

pub(crate) fn check(input: &[u8]) -> bool {
    let Some((choice, Ok(rest))) = input.split_first().map(|(it, rest)| (it, str::from_utf8(rest))) else {
        return false;
    };
    let ecosystem = Ecosystem::ALL[usize::from(choice % 4)];
    let serve = move |path: &str| match ecosystem {
        Ecosystem::Npm => PACKUMENT,
        Ecosystem::Pypi => PAGE,
        Ecosystem::Cargo if path.ends_with("config.json") => r#"{"dl":"ORIGIN/base/files"}"#,
        Ecosystem::Cargo | Ecosystem::Apt => INDEX,
    };
    let asked = block_on(async {
        let scene = Scene::new(ecosystem, move |path| serve(path).into()).await;
        scene.get(rest, &[]).await;
        scene.asked.lock().clone()
    });
    for url in &asked {
        let path = percent_decode_str(url).decode_utf8_lossy();
        let path = path.strip_prefix(BASE).unwrap_or_else(|| panic!("{url} is outside the base URL"));
        assert!(path.bytes().all(|it| it.is_ascii_graphic() && !b"%?#\\;".contains(&it)), "{url}");
        assert!(path.split('/').all(|segment| !matches!(segment, "." | "..")), "{url}");
        let file = path.rsplit('/').next().unwrap_or_default();
        let is_denied = match ecosystem {
            Ecosystem::Apt => file.starts_with("bad_") || file == "pkg_2.0.0_all.deb",
            _ => DENIED_FILES.contains(&path),
        };
        assert!(!is_denied, "{url} is denied");
    }
    !asked.is_empty()
}
