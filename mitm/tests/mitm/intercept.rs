//! Interception and the swap, between a TLS client and a TLS server that echoes what it was sent.

#![expect(deprecated, reason = "`ring` is the only provider in this build")]

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::Request;
use hyper_util::rt::{TokioExecutor, TokioIo};
use ic_mitm::*;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::mocks::{Events, dialer, listen, read_all, read_head, read_until};

const REAL: &str = "ghp_0123456789+real/abcdefghij";

struct TestGate(Interceptors, Events);

impl Gate for TestGate {
    async fn admit(&self, target: &Target) -> Result<Permit, Refusal> {
        self.0.claim(target).unwrap_or(Err(Refusal { reason: "unlisted".into() }))
    }

    fn dial_failed(&self, _: &Target, _: &DialError) {}

    fn request_refused(&self, _: &Target, reason: &str) {
        self.1.push(reason);
    }
}

/// `app.test` has the secret, and `other.test` another. Both lead to one server.
struct Scene {
    proxy: Proxy<TestGate>,
    ca: String,
    port: u16,
    fake: String,
    refusals: Events,
    server: Events,
    _folder: tempfile::TempDir,
}

#[derive(Default)]
struct Faults {
    untrusted_server: bool,
    unwritten_address: bool,
    login: Option<&'static str>,
}

impl Scene {
    async fn new(faults: Faults) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let own = rcgen::generate_simple_self_signed(["app.test".into(), "other.test".into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let config = rustls::ServerConfig::builder().with_no_client_auth();
        let acceptor =
            TlsAcceptor::from(Arc::new(config.with_single_cert(vec![own.cert.der().clone()], key).unwrap()));
        let (address, server) = listen(move |stream, seen| {
            let accept = acceptor.accept(stream);
            async move {
                let Ok(mut stream) = accept.await else { return };
                while let head = read_head(&mut stream).await
                    && !head.is_empty()
                {
                    let reply =
                        format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{head}END", head.len() + 3);
                    seen.push(head);
                    stream.write_all(reply.as_bytes()).await.unwrap();
                }
            }
        })
        .await;
        let roots = folder.path().join("roots.pem");
        std::fs::write(&roots, own.cert.pem()).unwrap();
        let settings = DialerSettings {
            ssl_cert_file: (!faults.untrusted_server).then_some(roots),
            ..Default::default()
        };
        let dialer = dialer(settings, &Events::default());
        let written = Vec::from_iter((!faults.unwritten_address).then(|| address.to_string()));
        let rules = HostRules::new(&written, &["denied.test"]).unwrap();
        let mut swap = SecretSwap::new(Upstream::checked(&rules, dialer.clone()));
        let origin = |host| vec![Origin::https(&format!("{host}:{}", address.port())).unwrap()];
        let fake = swap.add(REAL, origin("app.test"));
        swap.add("another-secret", origin("other.test"));
        let (authority, refusals) = (Authority::open(folder.path()).unwrap(), Events::default());
        let ca = authority.certificate_pem();
        let gate = TestGate(Interceptors::new(Arc::new(authority), vec![Arc::new(swap)]), refusals.clone());
        let proxy = match faults.login {
            Some(login) => Proxy::with_login(gate, dialer, login),
            None => Proxy::new(gate, dialer),
        };
        Self { proxy, ca, port: address.port(), fake, refusals, server, _folder: folder }
    }

    async fn ask(&self, request: &str) -> (DuplexStream, String) {
        let (mut ours, theirs) = tokio::io::duplex(1 << 20);
        tokio::spawn(self.proxy.clone().serve_proxy(theirs));
        ours.write_all(request.as_bytes()).await.unwrap();
        let head = read_head(&mut ours).await;
        (ours, head)
    }

    async fn tunnel(&self, host: &str) -> DuplexStream {
        let (stream, head) = self.ask(&format!("CONNECT {host}:{} HTTP/1.1\r\n\r\n", self.port)).await;
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        stream
    }

    async fn tls(
        &self,
        stream: DuplexStream,
        name: &str,
        alpn: &str,
    ) -> std::io::Result<TlsStream<DuplexStream>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(self.ca.as_bytes()).unwrap()).unwrap();
        let mut config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![alpn.into()];
        TlsConnector::from(Arc::new(config)).connect(name.to_owned().try_into().unwrap(), stream).await
    }

    /// `line` is a method and a path, and each of `headers` ends in CRLF.
    async fn send(&self, host: &str, line: &str, headers: &str) -> String {
        let mut stream = self.tls(self.tunnel(host).await, host, "http/1.1").await.unwrap();
        let request =
            format!("{line} HTTP/1.1\r\nHost: {host}:{}\r\nConnection: close\r\n{headers}\r\n", self.port);
        stream.write_all(request.as_bytes()).await.unwrap();
        read_all(&mut stream).await
    }
}

#[tokio::test]
async fn a_fake_turns_real_only_towards_its_host_and_comes_back_hidden() {
    let scene = Scene::new(Faults::default()).await;
    let (fake, basic) = (&scene.fake, |key: &str| BASE64_STANDARD.encode(format!("git:{key}")));
    assert!(fake.starts_with("ghp_icfake"));
    let line = format!("GET /{fake}?key={fake}");
    let headers = format!(
        "Authorization: Basic {}\r\nX-Key: token {fake}\r\nX-Own: mine\r\nRange: bytes=0-5\r\n",
        basic(fake)
    );

    let answer = scene.send("app.test", &line, &headers).await;
    let seen = scene.server.take().concat();
    let real_spellings = [REAL, "ghp_0123456789%2Breal%2Fabcdefghij", &basic(REAL)];
    assert!(
        real_spellings.iter().all(|real| seen.contains(real) && !answer.contains(real)),
        "{seen}{answer}"
    );
    assert!(
        seen.contains(&format!("GET /{fake}?")) && seen.contains("x-own: mine") && !seen.contains("range"),
        "{seen}"
    );
    assert!(answer.contains("x-key: token ****"), "{answer}");

    scene.send("other.test", &line, &headers).await;
    let seen = scene.server.take().concat();
    assert!(
        seen.contains(&format!("token {fake}")) && real_spellings.iter().all(|real| !seen.contains(real)),
        "{seen}"
    );
}

#[tokio::test]
async fn http2_is_served_and_held_to_its_connections_host() {
    let scene = Scene::new(Faults::default()).await;
    let stream = scene.tls(scene.tunnel("app.test").await, "app.test", "h2").await.unwrap();
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection);
    for (host, status) in [("app.test", 200), ("APP.test.", 200), ("other.test", 421)] {
        let request = Request::get(format!("https://{host}:{}/", scene.port)).header("x-key", &scene.fake);
        let request = request.header("cookie", "a=1").header("cookie", "b=2").body(Body::default());
        let response = sender.send_request(request.unwrap()).await.unwrap();
        assert_eq!(response.status(), status, "{host}");
        response.into_body().collect().await.unwrap();
    }
    let mut seen = scene.server.take();
    seen.retain(|event| event != "accepted");
    assert!(
        seen.len() == 2 && seen.iter().all(|head| head.contains(REAL) && head.contains("a=1; b=2")),
        "{seen:?}"
    );
}

#[tokio::test]
async fn a_direct_connection_is_intercepted_too() {
    let scene = Scene::new(Faults::default()).await;
    let (ours, theirs) = tokio::io::duplex(1 << 20);
    tokio::spawn(scene.proxy.clone().serve_direct(theirs, Target::new("app.test", scene.port).unwrap()));
    let mut stream = scene.tls(ours, "app.test", "http/1.1").await.unwrap();
    let request = format!("GET / HTTP/1.1\r\nHost: app.test:{}\r\nX-Key: {}\r\n\r\n", scene.port, scene.fake);
    stream.write_all(request.as_bytes()).await.unwrap();
    assert!(read_until(&mut stream, "END").await.contains("x-key: ****"));
    assert!(scene.server.take().concat().contains(REAL));
}

#[tokio::test]
async fn a_request_with_two_readings_is_refused_and_reported() {
    let scene = Scene::new(Faults::default()).await;
    for (line, headers, status) in [
        ("GET /a/b..c/%20?x=../..//", "", 200),
        ("GET /group%2fproject", "", 200),
        ("POST /a", "Content-Length: 0\r\n", 200),
        ("GET /a/../b", "", 400),
        ("GET /a/%2e%2E/b", "", 400),
        ("GET /a%2f..%2fb", "", 400),
        ("GET /a/..;x/b", "", 400),
        ("GET /a//b", "", 400),
        ("GET /a%5cb", "", 400),
        ("GET /a%00", "", 400),
        ("OPTIONS *", "", 400),
        ("POST /a", "Transfer-Encoding: gzip, chunked\r\n", 400),
        ("POST /a", "Content-Length: 0\r\nContent-Length: 1\r\n", 400),
        ("GET /a", "Host: other.test\r\n", 421),
        ("GET https://other.test/a", "", 421),
        ("TRACE /a", "", 405),
        ("GET /a", "Upgrade: WebSocket\r\n", 426),
    ] {
        let answer = scene.send("app.test", line, headers).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{line} {headers}: {answer}");
        assert_eq!(scene.server.take().is_empty(), status != 200, "{line} {headers}");
        assert_eq!(scene.refusals.take().len(), usize::from(status != 200), "{line} {headers}");
    }
}

#[tokio::test]
async fn a_length_beside_chunks_never_reaches_the_server() {
    let scene = Scene::new(Faults::default()).await;
    scene.send("app.test", "POST /a", "Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n").await;
    let seen = scene.server.take().concat();
    assert!(seen.contains("POST /a") && !seen.contains("content-length: 3"), "{seen}");
}

#[tokio::test]
async fn an_encoded_slash_is_refused_unless_the_interceptor_allows_it() {
    struct Plain;
    impl Interceptor for Plain {
        fn origins(&self) -> Vec<Origin> {
            vec![Origin { scheme: Scheme::Http, target: Target::new("app.test", 80).unwrap() }]
        }
        fn handle<'a>(&'a self, _: &'a Origin, request: Request<Body>) -> Answer<'a> {
            Box::pin(async move { hyper::Response::new(body::full(request.uri().to_string())) })
        }
    }
    let mut scene = Scene::new(Faults::default()).await;
    let interceptors =
        Interceptors::new(Authority::open(scene._folder.path()).unwrap().into(), vec![Arc::new(Plain)]);
    scene.proxy =
        Proxy::new(TestGate(interceptors, Events::default()), dialer(Default::default(), &Events::default()));
    let (mut stream, _) = scene.ask("GET http://APP.test:80/a/b? HTTP/1.1\r\n\r\n").await;
    assert_eq!(read_until(&mut stream, "?").await, "http://app.test/a/b?");
    assert!(scene.ask("GET http://app.test/a%2Fb HTTP/1.1\r\n\r\n").await.1.starts_with("HTTP/1.1 400"));
}

#[tokio::test]
async fn a_tunnel_takes_only_tls_for_its_own_name_and_port() {
    let scene = Scene::new(Faults::default()).await;
    assert!(scene.tls(scene.tunnel("app.test").await, "app.test", "http/1.1").await.is_ok());
    assert!(scene.tls(scene.tunnel("app.test").await, "other.test", "http/1.1").await.is_err());
    let mut plain = scene.tunnel("app.test").await;
    plain.write_all(b"GET / HTTP/1.1\r\nHost: app.test\r\n\r\n").await.unwrap();
    assert!(!read_all(&mut plain).await.contains("HTTP"));
    let in_the_clear = format!("GET http://app.test:{}/ HTTP/1.1\r\n\r\n", scene.port);
    assert!(scene.ask(&in_the_clear).await.1.starts_with("HTTP/1.1 421"));
    let (mut refused, _) = scene.ask("CONNECT app.test:22 HTTP/1.1\r\n\r\n").await;
    assert!(read_all(&mut refused).await.contains("can be reached only as https://app.test:"));
    let refusals = scene.refusals.take().concat();
    assert!(refusals.contains("server name is not the host") && refusals.contains("did not begin with TLS"));
    assert!(scene.server.take().is_empty());
}

#[test]
fn localhost_is_intercepted_under_its_addresses_too() {
    let folder = tempfile::tempdir().unwrap();
    let mut swap = SecretSwap::new(Upstream::checked(
        &HostRules::default(),
        dialer(Default::default(), &Events::default()),
    ));
    swap.add(REAL, vec![Origin::https("localhost:8443").unwrap()]);
    let interceptors =
        Interceptors::new(Authority::open(folder.path()).unwrap().into(), vec![Arc::new(swap)]);
    for (target, claimed) in
        [("127.0.0.1:8443", true), ("[::1]:8443", true), ("localhost:80", false), ("10.0.0.1:8443", false)]
    {
        assert_eq!(interceptors.claim(&target.parse().unwrap()).is_some(), claimed, "{target}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_handshake_is_closed() {
    let scene = Scene::new(Faults::default()).await;
    let (mut stream, began) = (scene.tunnel("app.test").await, tokio::time::Instant::now());
    stream.write_all(&[22, 3, 1]).await.unwrap();
    read_all(&mut stream).await;
    assert_eq!(began.elapsed().as_secs(), 10);
    assert_eq!(scene.refusals.take(), ["no TLS handshake within 10 seconds"]);
}

#[tokio::test]
async fn no_secret_goes_to_an_unverified_or_private_server() {
    for (faults, status, cause) in [
        (Faults::default(), 200, ""),
        (Faults { untrusted_server: true, ..Faults::default() }, 502, "TLS failed"),
        (Faults { unwritten_address: true, ..Faults::default() }, 403, "loopback"),
    ] {
        let scene = Scene::new(faults).await;
        let answer = scene.send("app.test", "GET /", &format!("X-Key: {}\r\n", scene.fake)).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
        assert!(scene.refusals.take().concat().contains(cause), "{answer}");
        assert_eq!(scene.server.take().concat().contains(REAL), status == 200);
    }
}

#[tokio::test]
async fn a_proxy_with_a_login_serves_nobody_else() {
    let scene = Scene::new(Faults { login: Some("agent:right"), ..Faults::default() }).await;
    for (login, status) in [(Some("agent:right"), "200"), (Some("agent:wrong"), "407"), (None, "407")] {
        let header =
            login.map(|login| format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login)));
        let request =
            format!("CONNECT app.test:{} HTTP/1.1\r\n{}\r\n", scene.port, header.unwrap_or_default());
        let (_, head) = scene.ask(&request).await;
        assert!(head.contains(status) && head.contains("Basic realm") == (status == "407"), "{head}");
    }
}
