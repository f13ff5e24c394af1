//! Targets and host rules, as pure functions.

use ic_mitm::{HostRules, HostVerdict, Target, TargetError};
use proptest::prelude::*;

#[test]
fn every_spelling_of_a_host_becomes_one() {
    for (spelt, want) in [
        ("Example.COM.:443", "example.com:443"),
        ("bücher.example:80", "xn--bcher-kva.example:80"),
        ("ｅxample。com:80", "example.com:80"),
        ("2130706433:80", "127.0.0.1:80"),
        ("0x7f.1:80", "127.0.0.1:80"),
        ("0177.0.0.1.:80", "127.0.0.1:80"),
        ("[::FFFF:7f00:1]:80", "127.0.0.1:80"),
        ("[0:0:0:0:0:0:0:1]:80", "[::1]:80"),
    ] {
        assert_eq!(spelt.parse::<Target>().unwrap().to_string(), want);
    }
    assert_eq!(Target::new("::1", 80).unwrap().host(), "::1");
}

#[test]
fn malformed_targets_are_refused() {
    let long = format!("{}com:80", "a.".repeat(126));
    for spelt in
        [":80", "a..b:80", "a.com..:80", "u@a.com:80", "a b:80", "a%00.b:80", "[fe80::1%lo]:80", &long]
    {
        assert_eq!(spelt.parse::<Target>(), Err(TargetError::Host), "{spelt}");
    }
    for spelt in ["a.com", "a.com:", "a.com:0", "a.com:65536", "a.com:+80", "a.com:80/", "::1:80"] {
        assert_eq!(spelt.parse::<Target>(), Err(TargetError::Port), "{spelt}");
    }
}

#[test]
fn rules_judge_host_and_port() {
    let allowed = ["*.Example.com", " api.test:8443 ", "127.0.0.1:8080", "localhost:3000", "*:9000"];
    let rules = HostRules::new(&allowed, &["*.bad.example.com", "example.com:22"]).unwrap();
    let (by_name, written) =
        (HostVerdict::Allowed { written_address: false }, HostVerdict::Allowed { written_address: true });
    for (why, target, want) in [
        ("a wildcard includes the bare name", "example.com:443", by_name),
        ("and any depth", "a.b.example.com:22", by_name),
        ("a suffix is not a parent", "notexample.com:443", HostVerdict::Unlisted),
        ("nor is a prefix", "example.com.evil.test:443", HostVerdict::Unlisted),
        ("other ports must be written", "example.com:25", HostVerdict::Unlisted),
        ("a written port", "api.test:8443", by_name),
        ("is the only one", "api.test:443", HostVerdict::Unlisted),
        ("a denial wins, however spelt", "X.bad.example.com.:443", HostVerdict::Denied),
        ("on every port", "bad.example.com:9000", HostVerdict::Denied),
        ("unless it names one", "example.com:22", HostVerdict::Denied),
        ("an address in another spelling", "0x7f000001:8080", written),
        ("that address on another port", "127.0.0.1:80", HostVerdict::Unlisted),
        ("localhost", "localhost:3000", written),
        ("is both loopbacks", "[::1]:3000", written),
        ("a star covers names", "anything.test:9000", by_name),
        ("but writes no address down", "localhost:9000", by_name),
        ("and covers none", "10.0.0.1:9000", HostVerdict::Unlisted),
    ] {
        assert_eq!(rules.judge(&target.parse().unwrap()), want, "{why}");
    }
    assert!(rules.ports().into_iter().eq([22, 80, 443, 3000, 8080, 8443, 9000]));
    let addresses: Vec<_> = rules.literal_addresses().iter().map(ToString::to_string).collect();
    assert_eq!(addresses, ["127.0.0.1:3000", "127.0.0.1:8080", "[::1]:3000"]);
}

#[test]
fn a_bad_entry_is_named_with_its_cause() {
    for (entry, cause) in [
        ("https://example.com", "no scheme, path or range"),
        ("10.0.0.0/8", "no scheme, path or range"),
        ("api.*.com", "`*` stands alone"),
        ("*.10.0.0.1", "`*` stands alone"),
        ("example.com:http", "the port"),
        ("", "the host"),
    ] {
        let message = HostRules::new(&["fine.test"], &[entry]).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("{entry:?} in deniedDomains")) && message.contains(cause),
            "{message}"
        );
    }
}

proptest! {
    /// Otherwise a resolver or the user's proxy could read a judged name as some other host.
    #[test]
    fn a_parsed_target_reads_back_as_itself(host in "([0-9a-fxX.:%\\[\\]_-]|。|１|ß|%2e){1,12}") {
        if let Ok(target) = Target::new(&host, 80) {
            prop_assert_eq!(target.to_string().parse(), Ok(target));
        }
    }
}

#[test]
fn a_link_local_address_is_known_in_each_spelling() {
    let is_link_local = |host| ic_mitm::Target::new(host, 80).unwrap().is_link_local();
    for host in
        ["169.254.1.1", "0xa9fe0101", "fe80::1", "::ffff:a9fe:101", "64:ff9b::a9fe:101", "2002:a9fe:101::"]
    {
        assert!(is_link_local(host), "{host}");
    }
    assert!(!["10.0.0.1", "127.0.0.1", "a.test"].into_iter().any(is_link_local));
}

#[test]
fn a_servers_entry_for_a_repository_opens_its_host_and_closes_none() {
    let allowed = ["git.test/acme/tool".into(), "other.test".into()];
    let rules =
        HostRules::of_server(&allowed, &["git.test/acme/secret".into(), "other.test/".into()]).unwrap();
    let judge = |remote| rules.judge(&Target::of_url_or_remote(remote).unwrap());
    for remote in ["git@git.test:acme/tool", "ssh://git.test/acme/tool", "https://git.test/acme/secret"] {
        assert_eq!(judge(remote), HostVerdict::Allowed { written_address: false }, "{remote}");
    }
    assert_eq!(judge("https://git.test:8443/acme/tool"), HostVerdict::Unlisted);
    assert_eq!(judge("https://other.test/"), HostVerdict::Denied);
}
