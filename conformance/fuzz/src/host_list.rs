//! An entry of a host list that loads is one that the proxy can use too, and it covers the host that it names.

use ic_base::host::{DomainPattern, Host, Matching};
use ic_mitm::{HostRules, HostVerdict, Target};

pub(crate) const SEEDS: &[&[u8]] = &[
    b"*",
    b"*:8443",
    b"*.Example.test.",
    b"example.test:10/acme/tool.git",
    b"localhost:3000",
    b"0xc0.0.513",
    b"[::ffff:192.0.2.1]:22",
    b"2001:db8::1",
    "B\u{fc}cher\u{3002}xn--p1ai.%74est".as_bytes(),
];

pub(crate) fn check(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let list = [text.to_owned()];
    let (pattern, allowing) = (text.parse::<DomainPattern>(), HostRules::of_server(&list, &[]));
    assert_eq!(pattern.is_ok(), allowing.is_ok(), "the policy and the proxy disagree");
    let (Ok(pattern), Ok(allowing)) = (pattern, allowing) else { return false };
    let Some(host) = pattern.host() else { return true };
    assert_eq!(Host::fold(&host.in_url()).as_ref(), Some(host));

    let port = pattern.port().unwrap_or(443);
    let target = Target::new(host.as_str(), port).expect("an entry's host can be dialled");
    assert!(pattern.matches(host, Some(port), Matching::Url));
    assert!(matches!(allowing.judge(&target), HostVerdict::Allowed { .. }));
    let denying = HostRules::of_server(&list, &list).expect("both lists take the same entries");
    assert_eq!(denying.judge(&target) == HostVerdict::Denied, pattern.repository().is_none());
    true
}
