//! Whatever a client sends the proxy, the gate sees at most one target, in a spelling that has one reading.
//!
//! The gate here refuses everything, so nothing is resolved or dialled.

use ic_mitm::{
    DialError, Dialer, DialerSettings, Gate, HostRules, HostVerdict, Permit, Proxy, Refusal, Target,
};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use url::Url;

use crate::runtime::block_on;

pub(crate) const SEEDS: &[&[u8]] = &[
    b"CONNECT Api.Example.test.:443 HTTP/1.1\r\nHost: a\r\n\r\nCONNECT b.test:443 HTTP/1.1\r\n\r\n",
    b"CONNECT [::ffff:192.0.2.1]:22 HTTP/1.0\r\n\r\n",
    b"CONNECT 0xc0.0.513:80 HTTP/1.1\r\nContent-Length: 1\r\n\r\nx",
    b"POST http://a.test:80/b?c HTTP/1.1\r\nHost: A.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n",
    "B\u{fc}cher\u{3002}xn--p1ai.%74est:8443".as_bytes(),
    b"[2001:db8::1]:443",
];

#[derive(Default)]
struct Refuser(Mutex<Vec<Target>>);

impl Gate for Refuser {
    async fn admit(&self, target: &Target) -> Result<Permit, Refusal> {
        self.0.lock().push(target.clone());
        Err(Refusal { reason: "no".into() })
    }

    fn dial_failed(&self, target: &Target, _: &DialError) {
        panic!("{target} was dialled without a permit");
    }
}

pub(crate) fn check(input: &[u8]) -> bool {
    let proxy = Proxy::new(Refuser::default(), Dialer::new(DialerSettings::default()));
    let reply = block_on(exchange(proxy.clone(), input));
    assert!(!reply.starts_with(b"HTTP/1.1 2") && !reply.starts_with(b"HTTP/1.0 2"));
    let mut targets = std::mem::take(&mut *proxy.gate().0.lock());
    assert!(targets.len() <= 1, "bytes after a refused request were read as another: {targets:?}");
    // Settings and the sandbox's direct connections give a target with no HTTP around it.
    targets.extend(str::from_utf8(input).ok().and_then(|text| text.parse::<Target>().ok()));
    targets.iter().for_each(check_spelling);
    !targets.is_empty()
}

async fn exchange(proxy: Proxy<Refuser>, input: &[u8]) -> Vec<u8> {
    let (mut client, server) = duplex(input.len() + 4096);
    let talk = async {
        client.write_all(input).await.expect("the pipe has room");
        // The proxy drops the request of a client that has already hung up.
        tokio::task::yield_now().await;
        client.shutdown().await.expect("the pipe closes");
        let mut reply = Vec::new();
        client.read_to_end(&mut reply).await.expect("the pipe is readable");
        reply
    };
    tokio::join!(biased; talk, proxy.serve_proxy(server)).0
}

fn check_spelling(target: &Target) {
    let (text, host) = (target.to_string(), target.host());
    assert!(
        host.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.' | b':')),
        "{host:?}"
    );
    assert_eq!(text.parse().as_ref(), Ok(target));
    assert_eq!(Target::new(&host, target.port()).as_ref(), Ok(target));
    let url = Url::parse(&format!("http://{text}")).expect("a target is a URL's authority");
    assert_eq!(
        url.host_str().map(|it| it.trim_matches(['[', ']'])).map(same_address),
        Some(same_address(&host))
    );
    let rules = HostRules::new(&["*"], &[&text]).expect("a target can be written as a rule");
    assert_eq!(rules.judge(target), HostVerdict::Denied, "{text} gets past its own denial");
}

/// An IPv6 address may be written in more than one way.
fn same_address(host: &str) -> String {
    host.parse::<std::net::IpAddr>().map_or_else(|_| host.into(), |address| address.to_string())
}
