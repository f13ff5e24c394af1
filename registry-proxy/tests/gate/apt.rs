use ic_registry::*;

use crate::mocks::*;

fn bench(rules: RuleSettings, server: &Server) -> Bench {
    Bench::new(rules, ["/debian", "/debian-security"].map(|path| server.registry(Ecosystem::Apt, path)))
}

fn release(indexes: &[&str]) -> String {
    indexes.iter().fold("SHA256:\n".into(), |text, index| format!("{text} {} 1 {index}\n", sha256("")))
}

#[tokio::test]
async fn a_packages_folder_leaves_only_if_the_archive_has_it() {
    /// `Filename: pool/main/g/gcc/g++_1.0_amd64.deb`, through xz.
    const PACKAGES: &str = "fd377a585a000004e6d6b4460200210116000000742fe5a30100385061636b6167653a20672b2b0a4669\
        6c656e616d653a20706f6f6c2f6d61696e2f672f6763632f672b2b5f312e305f616d6436342e6465620a\
        00000000bc2822ef53b0a4f700015139365123dc1fb6f37d010000000004595a";
    let server = Server::start().await;
    let bench = bench(no_rules(), &server);
    server.put(
        "/debian/dists/stable/InRelease",
        release(&["main/binary-amd64/Packages.xz", "main/source/Sources.gz"]),
    );
    server.put("/debian/dists/stable/main/binary-amd64/Packages.xz", hex::decode(PACKAGES).unwrap());
    server.put("/debian/dists/stable/main/source/Sources.gz", gzip("Directory: pool/main/g/gcc\n"));
    let get = async |folder: &str, file: &str| {
        let path = format!("/debian/{folder}/g%2b%2b_{file}");
        server.put(&path, "x");
        bench.get(&server.at(&path)).await
    };
    get("pool/main/g/gcc", "1.0_amd64.deb").await.refused(403, "run `apt-get update` first");
    bench.get(&server.at("/debian/dists/stable/InRelease")).await.ok();
    for file in ["1.0_amd64.deb", "1.0.dsc"] {
        assert_eq!(get("pool/main/g/gcc", file).await.ok(), "x");
        for folder in ["pool/main/g/canary", "canary", "pool/canary/g/gcc"] {
            get(folder, file).await.refused(403, "lists no such file");
        }
    }
    assert!(!server.paths().concat().contains("canary"));
}

#[tokio::test]
async fn indexes_pass_unchanged_and_nothing_else_does() {
    let server = Server::start().await;
    let bench = bench(denying(&["bad"]), &server);
    let listed = [
        "main/i18n/Translation-pt_BR.bz2",
        "main/dep11/icons-64x64@2.tar.gz",
        "main/binary-amd64/Packages.xz",
    ];
    server.put("/debian/dists/old/Release", release(&listed));
    let by_hash = format!("/debian/dists/old/main/binary-amd64/by-hash/SHA256/{}", sha256(""));
    for (path, passes) in [
        ("/debian/dists/stable/InRelease", true),
        ("/debian-security/dists/stable-security/Release.gpg", true),
        ("/debian/dists/stable/main/binary-amd64/Packages.xz", true),
        ("/debian/dists/old/main/i18n/Translation-pt_BR.bz2", true),
        ("/debian/dists/old/main/dep11/icons-64x64@2.tar.gz", true),
        ("/debian/dists/stable/vendor-db/7.0/InRelease", true),
        ("/debian/dists/old/main/binary-all/Packages.diff/T-2024-01-02-0304.05.gz", false),
        ("/debian/dists/old/canary/binary-amd64/Packages.xz", false),
        ("/debian/dists/old/main/i18n/Translation-canary", false),
        (&by_hash.replace(&sha256(""), &sha256("canary")), false),
        ("/debian/dists/Y2FuYXJ5/InRelease", false),
        ("/debian/dists/63616e617279/main/binary-amd64/Packages.xz", false),
        ("/debian/canary/InRelease", false),
        ("/debian/canary/Packages", false),
        ("/debian/Packages", true),
        (&by_hash, true),
        ("/debian/dists/stable/canary", false),
        ("/debian/pool/main/b/bad/bad.deb", false),
        ("/debian/ls-lR.gz", false),
        ("/other/dists/stable/InRelease", false),
    ] {
        server.put(path, "Package: bad\n");
        assert_eq!(bench.get(&server.at(path)).await.text == "Package: bad\n", passes, "{path}");
        let seen = server.paths();
        assert_eq!(seen.iter().any(|seen| seen == path), passes, "{path}");
        assert!(passes || !seen.concat().contains("canary"), "{seen:?}");
    }
    assert_eq!(bench.get(&server.at("/debian/dists/none/InRelease")).await.status, 404);
}

#[tokio::test]
async fn packages_are_judged_by_name_and_never_by_age() {
    let server = Server::start().await;
    for file in ["g%2b%2b_1.0%7erc1-1_amd64.deb", "g%2b%2b_1.0.orig.tar.xz", "g%2b%2b_1.0-1.dsc"] {
        let path = format!("/debian/pool/main/g/{file}");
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
    let path = "/pool/lib_2-1.0.tar.gz";
    server.put("/simple/lib-2/", format!("<a href='{path}'>x</a>"));
    server.put(path, "x");
    let (apt, pypi) = (server.registry(Ecosystem::Apt, ""), server.registry(Ecosystem::Pypi, "/simple"));
    assert_eq!(Bench::new(denying(&["pypi:lib-2"]), [apt.clone()]).get(&server.at(path)).await.ok(), "x");
    for (rules, cause) in [(denying(&["pypi:lib-2"]), "is denied"), (RuleSettings::default(), "is held")] {
        Bench::new(rules, [apt.clone(), pypi.clone()]).get(&server.at(path)).await.refused(403, cause);
    }
}
