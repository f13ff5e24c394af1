//! The HTTP client.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Request;
use ic_mitm::{ClientError, DialerSettings, HttpClient};
use tokio::io::AsyncWriteExt;

use crate::mocks::*;

fn client(base: &str, settings: DialerSettings) -> HttpClient {
    HttpClient::new(&base.parse().unwrap(), dialer(settings, &Events::default())).unwrap()
}

fn get(url: &str) -> Request<Bytes> {
    Request::get(url).body(Bytes::new()).unwrap()
}

#[tokio::test]
async fn it_reuses_its_connection_and_follows_no_redirect() {
    let (server, seen) =
        http_server(HEAD_END, "HTTP/1.1 307 Go\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n").await;
    let url = format!("http://app.test:{}/a", server.port());
    let client = client(&url, DialerSettings::default());
    for _ in 0..10 {
        assert_eq!(client.send(get(&url)).await.unwrap().status(), 307);
    }
    let (accepted, requests): (Vec<_>, Vec<_>) =
        seen.take().into_iter().partition(|event| event == "accepted");
    assert!(accepted.len() < 10 && requests.len() == 10 && requests.iter().all(|r| r.starts_with("GET /a ")));
}

#[tokio::test]
async fn it_serves_one_origin() {
    let (server, seen) = http_server(HEAD_END, OK).await;
    let port = server.port();
    let client = client(&format!("http://app.test:{port}"), DialerSettings::default());
    for url in [format!("http://other.test:{port}/"), format!("https://app.test:{port}/"), "/path".into()] {
        assert!(matches!(client.send(get(&url)).await, Err(ClientError::OtherOrigin(_))), "{url}");
    }
    assert_eq!(seen.take(), [""; 0]);
    assert!(client.send(get(&format!("http://APP.test:{port}/"))).await.is_ok());
}

#[tokio::test]
async fn a_body_streams_and_dropping_it_closes_the_connection() {
    let (closed, mut on_close) = tokio::sync::mpsc::unbounded_channel();
    let (server, _) = listen(move |mut stream, _| {
        let closed = closed.clone();
        async move {
            read_head(&mut stream).await;
            stream
                .write_all(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
                .await
                .unwrap();
            closed.send(read_all(&mut stream).await).unwrap();
        }
    })
    .await;
    let url = format!("http://{server}/");
    let client = client(&url, DialerSettings::default());
    let mut response = client.send(get(&url)).await.unwrap();
    assert_eq!(response.frame().await.unwrap().unwrap().into_data().unwrap(), "a");
    drop(response);
    assert_eq!(on_close.recv().await.unwrap(), "");
}

#[tokio::test]
async fn a_request_that_got_no_answer_is_not_sent_again() {
    let (server, seen) = listen(|mut stream, _| async move { drop(read_head(&mut stream).await) }).await;
    let url = format!("http://{server}/?token=made-up");
    let error = client(&url, DialerSettings::default()).send(get(&url)).await.unwrap_err();
    assert!(matches!(error, ClientError::Interrupted { .. }) && !error.to_string().contains("made-up"));
    assert_eq!(seen.take(), ["accepted"]);
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate_for_the_right_name() {
    let made = rcgen::generate_simple_self_signed(["app.test".to_owned()]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (roots, missing) = (folder.path().join("roots.pem"), folder.path().join("missing.pem"));
    std::fs::write(&roots, made.cert.pem()).unwrap();
    #[expect(deprecated, reason = "the provider that the client uses")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], made.signing_key.into())
        .unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let (server, _) = listen(move |stream, _| {
        let handshake = acceptor.accept(stream);
        async move {
            if let Ok(mut stream) = handshake.await {
                read_head(&mut stream).await;
                stream.write_all(OK.as_bytes()).await.unwrap();
                stream.shutdown().await.unwrap();
            }
        }
    })
    .await;

    for (host, ssl_cert_file, want) in [
        ("app.test", Some(&roots), "200 OK"),
        ("app.test", None, "UnknownIssuer"),
        ("other.test", Some(&roots), "not valid for name"),
        ("app.test", Some(&missing), "missing.pem) has no readable PEM certificate"),
    ] {
        let url = format!("https://{host}:{}/", server.port());
        let settings = DialerSettings { ssl_cert_file: ssl_cert_file.cloned(), ..Default::default() };
        let outcome = match client(&url, settings).send(get(&url)).await {
            Ok(response) => response.status().to_string(),
            Err(ClientError::NotSent { cause, .. }) => cause,
            Err(other) => panic!("{other}"),
        };
        assert!(outcome.contains(want), "{outcome}");
    }
}
