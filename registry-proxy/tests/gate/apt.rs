use ic_registry::*;

use crate::mocks::*;

fn bench(rules: RuleSettings, server: &Server) -> Bench {
    Bench::new(rules, ["/debian", "/debian-security"].map(|path| server.registry(Ecosystem::Apt, path)))
}

#[tokio::test]
async fn indexes_pass_unchanged_and_nothing_else_does() {
    let server = Server::start().await;
    let bench = bench(denying(&["bad"]), &server);
    let by_hash = format!("/debian/dists/stable/main/binary-amd64/by-hash/SHA256/{}", sha256(""));
    for (path, passes) in [
        ("/debian/dists/stable/InRelease", true),
        ("/debian-security/dists/stable-security/Release.gpg", true),
        ("/debian/dists/stable/main/binary-amd64/Packages.xz", true),
        ("/debian/dists/stable/main/i18n/Translation-pt_BR.bz2", true),
        ("/debian/dists/stable/main/dep11/icons-64x64@2.tar.gz", true),
        (
            "/debian/dists/sid/main/binary-all/Packages.diff/T-2024-01-02-0304.05-F-2024-01-01-0304.05.gz",
            true,
        ),
        ("/debian/Packages", true),
        (&by_hash, true),
        ("/debian/dists/stable/canary", false),
        ("/debian/pool/main/b/bad/bad.deb", false),
        ("/debian/ls-lR.gz", false),
        ("/other/dists/stable/InRelease", false),
    ] {
        server.put(path, "Package: bad\n");
        assert_eq!(bench.get(&server.at(path)).await.text == "Package: bad\n", passes, "{path}");
        assert_eq!(server.seen().len(), usize::from(passes), "{path}");
    }
    assert_eq!(bench.get(&server.at("/debian/dists/none/InRelease")).await.status, 404);
}

#[tokio::test]
async fn packages_are_judged_by_name_and_never_by_age() {
    let server = Server::start().await;
    for file in ["g%2b%2b_1.0%7erc1-1_amd64.deb", "g%2b%2b_1.0.orig.tar.xz", "g%2b%2b_1.0-1.dsc"] {
        let path = format!("/debian/pool/main/g/gcc/{file}");
        server.put(&path, "x");
        for pattern in ["other", "npm:g++", "g++@1.0"] {
            assert_eq!(bench(denying(&[pattern]), &server).get(&server.at(&path)).await.ok(), "x");
        }
        let answer = bench(denying(&["apt:g*"]), &server).get(&server.at(&path)).await;
        assert!(answer.phrase.unwrap().starts_with("ic-gateway: g++ is denied by 'apt:g*'"));
        let only = RuleSettings { allowlist_only: true, ..RuleSettings::default() };
        bench(only, &server).get(&server.at(&path)).await.refused(403, "add 'apt:g++' to");
    }
}

#[tokio::test]
async fn an_archive_at_the_root_is_no_way_to_a_python_file() {
    let server = Server::start().await;
    let path = "/files/lib_2-1.0.tar.gz";
    server.put("/simple/lib-2/", format!("<a href='{path}'>x</a>"));
    server.put(path, "x");
    let (apt, pypi) = (server.registry(Ecosystem::Apt, ""), server.registry(Ecosystem::Pypi, "/simple"));
    assert_eq!(Bench::new(denying(&["pypi:lib-2"]), [apt.clone()]).get(&server.at(path)).await.ok(), "x");
    for (rules, cause) in [(denying(&["pypi:lib-2"]), "is denied"), (RuleSettings::default(), "is held")] {
        Bench::new(rules, [apt.clone(), pypi.clone()]).get(&server.at(path)).await.refused(403, cause);
    }
}
