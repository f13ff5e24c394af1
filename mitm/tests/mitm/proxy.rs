//! The egress proxy, driven with raw bytes.

use std::time::Duration;

use ic_mitm::MAX_CONNECTIONS;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use crate::mocks::*;

fn connect(target: impl std::fmt::Display) -> String {
    format!("CONNECT {target} HTTP/1.1\r\n\r\n")
}

#[tokio::test]
async fn a_tunnel_is_admitted_then_resolved_once_and_keeps_early_bytes_and_half_close() {
    let (server, _) = echo_server().await;
    let target = format!("app.test:{}", server.port());
    let (proxy, events) = proxy(&format!("{target} {server}"));
    let mut client = send(&proxy, &(connect(target.to_uppercase()) + "early ")).await;
    assert_eq!(read_head(&mut client).await, "HTTP/1.1 200 OK\r\n\r\n");
    client.write_all(b"late").await.unwrap();
    client.shutdown().await.unwrap();
    assert_eq!(read_all(&mut client).await, "early late");
    assert_eq!(events.take(), [format!("admit {target}"), "resolve app.test".into()]);
}

#[tokio::test]
async fn a_refused_host_is_never_resolved_and_its_reason_stays_in_the_body() {
    let (proxy, events) = proxy("");
    let smuggled = connect("denied.test:443") + &connect("other.test:443");
    let mut client = send(&proxy, &smuggled).await;
    let head = read_head(&mut client).await;
    assert!(head.starts_with("HTTP/1.1 403") && !head.contains("Injected"), "{head}");
    assert_eq!(read_all(&mut client).await, "Denied\r\nInjected: yes\n");
    assert_eq!(events.take(), ["admit denied.test:443"]);
}

#[tokio::test]
async fn an_allowed_name_reaches_a_private_address_only_if_every_address_is_written() {
    let (server, seen) = echo_server().await;
    let port = server.port();
    for (host, written, refused) in [
        ("app.test", String::new(), Some("127.0.0.1")),
        ("localhost", String::new(), Some("127.0.0.1")),
        ("two.test", server.to_string(), Some("127.0.0.2")),
        ("app.test", server.to_string(), None),
    ] {
        let (proxy, events) = proxy(&format!("*:{port} {written}"));
        let mut client = send(&proxy, &(connect(format!("{host}:{port}")) + "ping")).await;
        let reply = read_until(&mut client, "ping").await;
        if let Some(address) = refused {
            let why =
                format!("{address}:{port} is a loopback address; to allow it, add \"{address}:{port}\"");
            assert!(reply.starts_with("HTTP/1.1 403") && reply.contains(&why), "{reply}");
            assert!(events.take().last().unwrap().contains(&why));
        } else {
            assert!(reply.starts_with("HTTP/1.1 200") && reply.ends_with("ping"), "{reply}");
        }
        assert_eq!(seen.take().len(), usize::from(refused.is_none()));
    }
}

#[tokio::test]
async fn a_failed_dial_is_a_bad_gateway_and_is_reported() {
    let bound_but_not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    bound_but_not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed = bound_but_not_listening.local_addr().unwrap().to_string();
    let (proxy, events) = proxy(&format!("* {closed}"));
    for (target, cause) in [(closed.as_str(), "cannot connect"), ("unknown.test:443", "did not resolve")] {
        let reply = read_all(&mut send(&proxy, &connect(target)).await).await;
        assert!(reply.starts_with("HTTP/1.1 502") && reply.contains(cause), "{reply}");
        assert!(events.take().last().unwrap().starts_with(&format!("failed {target}")));
    }
}

#[tokio::test]
async fn plain_requests_lose_hop_by_hop_headers_and_are_each_judged() {
    let reply =
        "HTTP/1.1 200 OK\r\nConnection: X-Hop\r\nX-Hop: 1\r\nX-End: 2\r\nContent-Length: 4\r\n\r\ndone";
    let (server, seen) = http_server("body", reply).await;
    let (proxy, events) = proxy(&server.to_string());
    let request = format!(
        "POST http://0x7f.1:{}/a%20b?q=1 HTTP/1.1\r\nHost: {server}\r\nContent-Length: 4\r\nX-Kept: 1\r\n\
         Connection: X-Private\r\nX-Private: 1\r\nProxy-Authorization: Basic eA==\r\n\r\nbody",
        server.port()
    );
    let mut client = send(&proxy, &request).await;
    let reply = read_until(&mut client, "done").await;
    assert!(reply.starts_with("HTTP/1.1 200") && reply.contains("X-End: 2") && !reply.contains("X-Hop"));
    let want =
        format!("POST /a%20b?q=1 HTTP/1.1\r\nHost: {server}\r\nContent-Length: 4\r\nX-Kept: 1\r\n\r\nbody");
    assert_eq!(seen.take(), ["accepted", &want]);

    client.write_all(b"GET http://denied.test/ HTTP/1.1\r\n\r\n").await.unwrap();
    assert!(read_all(&mut client).await.starts_with("HTTP/1.1 403"));
    assert_eq!(events.take(), [format!("admit {server}"), "admit denied.test:80".into()]);
}

#[tokio::test]
async fn a_chunked_body_is_framed_afresh() {
    let (server, seen) = http_server("0\r\n\r\n", OK).await;
    let (proxy, _) = proxy(&server.to_string());
    let request = format!(
        "PUT http://{server} HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n\
         4;ext\r\nbody\r\n0\r\n\r\n"
    );
    assert!(read_until(&mut send(&proxy, &request).await, "done").await.ends_with("done"));
    let sent = seen.take().remove(1).to_lowercase();
    assert!(sent.starts_with("put / http/1.1") && !sent.contains("content-length"), "{sent}");
    assert!(sent.ends_with("\r\n\r\n4\r\nbody\r\n0\r\n\r\n"), "{sent}");
}

#[tokio::test]
async fn malformed_requests_never_reach_the_gate() {
    let (proxy, events) = proxy("*");
    let huge = format!("GET http://app.test/ HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(65_536));
    for (request, status) in [
        ("GET http://app.test/ HTTP/1.1\r\nHost: other.test\r\n\r\n", "400"),
        ("GET http://app.test/ HTTP/1.1\r\nHost: app.test\r\nHost: app.test:81\r\n\r\n", "400"),
        ("GET http://other.test@app.test/ HTTP/1.1\r\n\r\n", "400"),
        ("GET https://app.test/ HTTP/1.1\r\n\r\n", "400"),
        ("GET / HTTP/1.1\r\nHost: app.test\r\n\r\n", "400"),
        ("CONNECT app.test HTTP/1.1\r\n\r\n", "400"),
        ("CONNECT http://app.test:80/ HTTP/1.1\r\n\r\n", "400"),
        ("\u{16}\u{3}\u{1} not HTTP\r\n\r\n", "400"),
        (&huge, "431"),
    ] {
        let reply = read_all(&mut send(&proxy, request).await).await;
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{request:.60} gave {reply}");
    }
    let mut empty = send(&proxy, "").await;
    empty.shutdown().await.unwrap();
    assert_eq!(read_all(&mut empty).await, "");
    assert_eq!(events.take(), [""; 0]);
}

#[tokio::test]
async fn a_direct_connection_is_judged_like_any_other() {
    let (server, seen) = echo_server().await;
    for (allowed, want) in [(String::new(), ""), (server.to_string(), "ping")] {
        let (proxy, events) = proxy(&allowed);
        let (mut client, theirs) = tokio::io::duplex(64);
        client.write_all(b"ping").await.unwrap();
        tokio::spawn(proxy.serve_direct(theirs, server.into()));
        assert_eq!(read_until(&mut client, "ping").await, want);
        assert_eq!(events.take(), [format!("admit {server}")]);
        assert_eq!(seen.take().is_empty(), want.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn slow_clients_fill_only_their_own_proxy_and_only_until_the_deadline() {
    let ((full, _), (other, _)) = (proxy(""), proxy(""));
    let mut slow = Vec::new();
    for _ in 0..MAX_CONNECTIONS {
        slow.push(send(&full, "CONNECT denied").await);
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    let status = async |proxy| read_head(&mut send(proxy, &connect("denied.test:443")).await).await;
    assert!(status(&full).await.starts_with("HTTP/1.1 503"));
    assert!(status(&other).await.starts_with("HTTP/1.1 403"));
    tokio::time::sleep(Duration::from_secs(30)).await;
    assert!(status(&full).await.starts_with("HTTP/1.1 403"));
}

#[tokio::test(start_paused = true)]
async fn a_silent_resolver_times_out() {
    let (proxy, _) = proxy("*");
    let reply = read_all(&mut send(&proxy, &connect("silent.test:443")).await).await;
    assert!(reply.starts_with("HTTP/1.1 504"), "{reply}");
}

#[tokio::test]
async fn a_tunnel_lives_while_it_is_used_and_ends_when_idle() {
    let (server, _) =
        listen(|mut stream, _| async move { drop(stream.read_to_end(&mut Vec::new()).await) }).await;
    let (proxy, _) = proxy(&server.to_string());
    let mut client = send(&proxy, &connect(server)).await;
    assert!(read_head(&mut client).await.starts_with("HTTP/1.1 200"));
    tokio::time::pause();
    for _ in 0..3 {
        tokio::time::sleep(Duration::from_mins(25)).await;
        client.write_all(b"still here").await.unwrap();
    }
    let last_use = Instant::now();
    let read = tokio::time::timeout(Duration::from_mins(32), client.read(&mut [0])).await;
    assert_eq!(read.unwrap().unwrap(), 0);
    // Silence is counted once a minute.
    assert!((30 * 60..=31 * 60).contains(&last_use.elapsed().as_secs()));
}

fn hello(name: &str) -> Vec<u8> {
    #[expect(deprecated, reason = "`ring` is the only provider in this build")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(rustls::RootCertStore::empty())
        .with_no_client_auth();
    let mut client =
        rustls::ClientConnection::new(config.into(), name.to_owned().try_into().unwrap()).unwrap();
    let mut bytes = Vec::new();
    client.write_tls(&mut bytes).unwrap();
    bytes
}

/// The same message, with a record for every ten bytes.
fn in_small_records(hello: &[u8]) -> Vec<u8> {
    hello[5..].chunks(10).flat_map(|part| [&hello[..3], &[0, part.len() as u8], part].concat()).collect()
}

#[tokio::test]
async fn a_tunnel_carries_only_a_tls_server_name_that_is_allowed_too() {
    let (server, _) = echo_server().await;
    let port = server.port();
    for (host, first, passes, judged) in [
        ("app.test", hello("app.test"), true, None),
        ("app.test", in_small_records(&hello("APP.test")), true, None),
        ("app.test", hello("other.test"), true, Some("other.test")),
        ("app.test", hello("denied.test"), false, Some("denied.test")),
        ("app.test", in_small_records(&hello("unlisted.test")), false, Some("unlisted.test")),
        // No name is sent for an address.
        ("app.test", hello("127.0.0.1"), true, None),
        ("app.test", b"\x16\x03\x01\x00\x04\x01\x00\x00\x00".to_vec(), false, None),
        ("app.test", b"\x16 is not TLS".to_vec(), true, None),
        ("app.test", b"SSH-2.0-client\r\n".to_vec(), true, None),
        ("127.0.0.1", hello("unlisted.test"), true, None),
    ] {
        // With room for one byte, the proxy gets each on its own.
        for room in [1, 1 << 16] {
            let (proxy, events) = proxy(&format!("app.test:{port} other.test:{port} {server}"));
            let (client, theirs) = tokio::io::duplex(room);
            tokio::spawn(proxy.serve_direct(theirs, ic_mitm::Target::new(host, port).unwrap()));
            let ((mut reader, mut writer), mut echoed) = (tokio::io::split(client), Vec::new());
            let sending = async { writer.write_all(&first).await.and(writer.shutdown().await) };
            let _ = tokio::join!(sending, reader.read_to_end(&mut echoed));
            assert_eq!(echoed, if passes { &first[..] } else { &[] }, "{first:?}");
            let admitted: Vec<_> = events.take().into_iter().filter(|it| it.starts_with("admit")).collect();
            let want: Vec<_> =
                [host].into_iter().chain(judged).map(|it| format!("admit {it}:{port}")).collect();
            assert_eq!(admitted, want);
        }
    }
}
