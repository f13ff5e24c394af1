//! The limits on outbound connections in `docs/reference/limits.md`, each at its value and just past it.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use flate2::{Compression, GzBuilder};
use http_body_util::BodyExt;
use hyper::{HeaderMap, Request, Response};
use ic_mitm::*;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Barrier;
use tokio::task::JoinSet;

use crate::clock::{TICK, lasts, pass, settle, stopped};
use crate::mocks::*;

const DENIED: &str = "CONNECT denied.test:443 HTTP/1.1\r\n\r\n";

async fn status(stream: &mut DuplexStream) -> u16 {
    read_head(stream).await[9..12].parse().unwrap()
}

/// Heads that begin with `start`, which has one header, and whether each is within the limits.
fn heads(start: &str) -> [(String, bool); 4] {
    let of_size = |bytes: usize| format!("{start}a: {}\r\n\r\n", "x".repeat(bytes - start.len() - 7));
    let of_count = |headers: usize| format!("{start}{}\r\n", "a: b\r\n".repeat(headers - 1));
    [
        (of_size(64 << 10), true),
        (of_size((64 << 10) + 1), false),
        (of_count(100), true),
        (of_count(101), false),
    ]
}

/// Sends `reply` after a request's head, and then nothing more.
async fn replying(reply: String) -> SocketAddr {
    let serve = move |mut stream: TcpStream, _| {
        let reply = reply.clone();
        async move {
            read_head(&mut stream).await;
            let _ = stream.write_all(reply.as_bytes()).await;
            let _ = stream.read_to_end(&mut Vec::new()).await;
        }
    };
    listen(serve).await.0
}

/// Gives every name these addresses, after this long.
struct Fixed(Vec<IpAddr>, Option<Duration>);

impl Resolver for Fixed {
    fn resolve<'a>(&'a self, _: &'a str) -> Lookup<'a> {
        Box::pin(async {
            if let Some(delay) = self.1 {
                tokio::time::sleep(delay).await;
            }
            Ok(self.0.clone())
        })
    }
}

/// The status of a request for `url`, which may lead to the `written` addresses.
async fn fetch(url: &str, written: &[SocketAddr], resolver: Fixed) -> u16 {
    let written = Vec::from_iter(written.iter().map(ToString::to_string));
    let rules = HostRules::new(&written, &["denied.test"]).unwrap();
    let upstream = Upstream::checked(&rules, Dialer::with_resolver(DialerSettings::default(), resolver));
    let sent = upstream.send(Request::get(url).body(Body::default()).unwrap()).await;
    sent.map_or_else(|error| error.status, |response| response.status()).as_u16()
}

/// Answers for `app.test`, but never at `/never`.
struct Site(Scheme);

impl Interceptor for Site {
    fn origins(&self) -> Vec<Origin> {
        vec![Origin { scheme: self.0, target: Target::new("app.test", 1).unwrap() }]
    }

    fn handle<'a>(&'a self, _: &'a Origin, request: Request<Body>) -> Answer<'a> {
        match request.uri().path() {
            "/never" => Box::pin(std::future::pending()),
            _ => Box::pin(async { Response::default() }),
        }
    }
}

struct Intercepting(Interceptors);

impl Gate for Intercepting {
    async fn admit(&self, target: &Target) -> Result<Permit, Refusal> {
        self.0.claim(target).unwrap()
    }

    fn dial_failed(&self, _: &Target, _: &DialError) {}
}

/// A connection to a [`Site`], and the certificate of its CA.
fn intercepted(scheme: Scheme) -> (DuplexStream, String) {
    let authority = Arc::new(Authority::open(tempfile::tempdir().unwrap().path()).unwrap());
    let gate = Intercepting(Interceptors::new(authority.clone(), vec![Arc::new(Site(scheme))]));
    let proxy = Proxy::new(gate, dialer(DialerSettings::default(), &Events::default()));
    let (ours, theirs) = tokio::io::duplex(1 << 20);
    tokio::spawn(proxy.serve_direct(theirs, Target::new("app.test", 1).unwrap()));
    (ours, authority.certificate_pem())
}

async fn send_intercepted(request: &str) -> DuplexStream {
    let (mut stream, _) = intercepted(Scheme::Http);
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

#[tokio::test]
async fn connections_of_one_sandbox() {
    stopped(async {
        let ((proxy, events), mut open) = (proxy(""), Vec::new());
        for (count, want, judged) in [(256, 403, 2), (257, 503, 0)] {
            while open.len() < count - 1 {
                open.push(send(&proxy, "").await);
            }
            settle().await;
            proxy.clone().serve_direct(tokio::io::empty(), "denied.test:443".parse().unwrap()).await;
            assert_eq!(status(&mut send(&proxy, DENIED).await).await, want);
            assert_eq!(events.take().len(), judged);
        }
    })
    .await;
}

#[tokio::test]
async fn the_head_of_an_intercepted_request() {
    for (head, fits) in heads("GET / HTTP/1.1\r\nhost: app.test:1\r\n") {
        assert_eq!(status(&mut send_intercepted(&head).await).await, if fits { 200 } else { 431 });
    }
}

#[tokio::test]
async fn the_head_of_a_forwarded_response() {
    for (head, fits) in heads("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n") {
        let server = replying(head).await;
        let request = format!("GET http://{server}/ HTTP/1.1\r\n\r\n");
        let mut client = send(&proxy(&server.to_string()).0, &request).await;
        assert_eq!(status(&mut client).await, if fits { 200 } else { 502 });
    }
}

/// The size is checked between reads, so the longer head is sent only as far as the limit.
#[tokio::test]
async fn the_head_of_an_intercepted_hosts_response() {
    stopped(async {
        for (bytes, want) in [(256 << 10, 200), ((256 << 10) + 1, 502)] {
            let mut head = "HTTP/1.1 200 OK\r\na: ".to_owned();
            head += &("x".repeat(bytes - head.len() - 4) + HEAD_END);
            let server = replying(head[..256 << 10].into()).await;
            assert_eq!(fetch(&format!("http://{server}/"), &[server], Fixed(vec![], None)).await, want);
        }
    })
    .await;
}

#[tokio::test]
async fn waits_for_a_client() {
    stopped(async {
        let mut in_head = send(&proxy("").0, "CONNECT denied").await;
        assert_eq!(lasts(Duration::from_secs(30), in_head.read(&mut [0])).await.unwrap(), 0);

        let mut idle = send_intercepted("GET / HTTP/1.1\r\nhost: app.test:1\r\n\r\n").await;
        assert_eq!(status(&mut idle).await, 200);
        assert_eq!(lasts(Duration::from_secs(120), idle.read(&mut [0])).await.unwrap(), 0);

        let refused = "POST /.. HTTP/1.1\r\nhost: app.test:1\r\ncontent-length: 1\r\n\r\n";
        assert_eq!(lasts(Duration::from_secs(1), status(&mut send_intercepted(refused).await)).await, 400);
    })
    .await;
}

#[tokio::test]
async fn a_slow_lookup_and_a_silent_tls_server_share_one_deadline() {
    stopped(async {
        let (server, seen) =
            listen(|mut stream, _| async move { drop(stream.read_to_end(&mut Vec::new()).await) }).await;
        let (url, written) = (format!("https://app.test:{}/", server.port()), [server]);
        let slow = Fixed(vec![server.ip()], Some(Duration::from_secs(20)));
        assert_eq!(lasts(Duration::from_secs(30), fetch(&url, &written, slow)).await, 504);
        assert_eq!(seen.take(), ["accepted"]);
    })
    .await;
}

#[tokio::test]
async fn the_lookup_behind_the_users_proxy() {
    stopped(async {
        let (corporate, _) = http_server(HEAD_END, "HTTP/1.1 200 OK\r\n\r\n").await;
        let settings = DialerSettings { https_proxy: Some(corporate.to_string()), ..Default::default() };
        let mut client = send(&proxy_with("*", settings).0, "CONNECT silent.test:443 HTTP/1.1\r\n\r\n").await;
        assert_eq!(lasts(Duration::from_secs(2), status(&mut client)).await, 200);
    })
    .await;
}

#[tokio::test]
async fn addresses_of_one_name() {
    stopped(async {
        let (live, _) = http_server(HEAD_END, OK).await;
        let [dead, unwritten] = [2, 3].map(|last| SocketAddr::from(([127, 0, 0, last], live.port())));
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(dead).unwrap();
        let (url, written) = (format!("http://app.test:{}/", live.port()), [live, dead]);
        let get = |first: SocketAddr, count, last: SocketAddr| {
            fetch(&url, &written, Fixed([vec![first.ip(); count], vec![last.ip()]].concat(), None))
        };
        assert_eq!(get(dead, 31, live).await, 200);
        assert_eq!(get(dead, 32, live).await, 502);
        assert_eq!(get(live, 32, unwritten).await, 403);

        // A listener whose queue is full leaves further connections unanswered.
        let _listener = socket.listen(1).unwrap();
        let _queued = [TcpStream::connect(dead).await.unwrap(), TcpStream::connect(dead).await.unwrap()];
        assert_eq!(lasts(Duration::from_millis(250), get(dead, 1, live)).await, 200);
    })
    .await;
}

#[tokio::test]
async fn idle_connections_to_a_remote_server() {
    stopped(async {
        let together = Arc::new(Barrier::new(65));
        let (server, seen) = listen(move |mut stream, _| {
            let together = together.clone();
            async move {
                while !read_head(&mut stream).await.is_empty() {
                    together.wait().await;
                    stream.write_all(b"HTTP/1.1 204 Done\r\n\r\n").await.unwrap();
                }
            }
        })
        .await;
        let url = format!("http://{server}/");
        let dialer = dialer(DialerSettings::default(), &Events::default());
        let client = HttpClient::new(&url.parse().unwrap(), dialer).unwrap();
        let limit = Duration::from_secs(4);
        for (idle, dialled) in [(TICK, 65), (limit - TICK, 1), (limit + TICK, 65)] {
            pass(idle).await;
            let mut requests = JoinSet::new();
            for _ in 0..65 {
                let (client, request) = (client.clone(), Request::get(&url).body("".into()).unwrap());
                requests.spawn(async move { client.send(request).await.unwrap().status() });
            }
            assert_eq!(requests.join_all().await, [204; 65]);
            assert_eq!(seen.take().len(), dialled, "after {idle:?}");
        }
    })
    .await;
}

/// In raw frames, since a client library would keep to the limit that the server announces.
#[tokio::test]
async fn http2_streams_on_one_connection() {
    const HEADERS: u8 = 1;
    const RESET: u8 = 3;
    const REFUSED_STREAM: [u8; 4] = [0, 0, 0, 7];
    stopped(async {
        let (stream, ca) = intercepted(Scheme::Https);
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap()).unwrap();
        #[expect(deprecated, reason = "`ring` is the only provider in this build")]
        let mut config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec!["h2".into()];
        let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
        let mut stream = connector.connect("app.test".try_into().unwrap(), stream).await.unwrap();

        let get = b"\x82\x87\x04\x06/never\x01\x0aapp.test:1";
        let ids = Vec::from_iter((1..).step_by(2).take(101));
        let mut frames = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0".to_vec();
        for &id in &ids {
            frames.extend([0, 0, get.len() as u8, HEADERS, 5, 0, 0, 0, id].iter().chain(get));
        }
        stream.write_all(&frames).await.unwrap();
        let (mut head, mut payload) = ([0; 9], Vec::new());
        while head[3] != RESET {
            stream.read_exact(&mut head).await.unwrap();
            payload.resize(head[2].into(), 0);
            stream.read_exact(&mut payload).await.unwrap();
        }
        assert_eq!((head[8], &*payload), (ids[100], &REFUSED_STREAM[..]));
    })
    .await;
}

#[tokio::test]
async fn the_expansion_of_a_compressed_body() {
    const SIZE: usize = 20_000;
    /// A gzip trailer is read after the last byte has come out, too late to count.
    const TRAILER: usize = 8;
    let member = |builder: GzBuilder, bytes| {
        let mut encoder = builder.write(Vec::new(), Compression::default());
        encoder.write_all(&vec![0; bytes]).unwrap();
        encoder.finish().unwrap()
    };
    let plain = (8 << 20) + 200 * SIZE;
    let zeros = member(GzBuilder::new(), plain % (1 << 18));
    let zeros = [member(GzBuilder::new(), 1 << 18).repeat(plain >> 18), zeros].concat();
    let padding = |bytes| member(GzBuilder::new().comment(vec![b'x'; bytes]), 0);
    for (size, want) in [(SIZE + TRAILER, Ok(plain)), (SIZE - 1, Err("the body expands more than 200 times"))]
    {
        let encoded = [padding(size - zeros.len() - padding(0).len()), zeros.clone()].concat();
        let mut headers = HeaderMap::new();
        headers.insert("content-encoding", "gzip".parse().unwrap());
        let decoded = decode(&mut headers, body::full(encoded)).unwrap().collect().await;
        let decoded = decoded.map(|whole| whole.to_bytes().len()).map_err(|error| error.to_string());
        assert_eq!(decoded, want.map_err(String::from));
    }
}
