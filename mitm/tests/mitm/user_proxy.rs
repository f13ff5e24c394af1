//! Going out through the user's own proxy.

use http_body_util::BodyExt;
use ic_mitm::{DialerSettings, HttpClient};

use crate::mocks::*;

fn settings(variables: &[(&str, &str)]) -> DialerSettings {
    DialerSettings::from_variables(|name| Some(variables.iter().find(|(own, _)| *own == name)?.1.into()))
}

#[tokio::test]
async fn a_tunnel_goes_through_it_by_name_and_keeps_the_servers_greeting() {
    let (corporate, seen) = http_server(HEAD_END, "HTTP/1.1 200 OK\r\n\r\nSSH-2.0-mock\n").await;
    let (proxy, _) = proxy_with("*", settings(&[("https_proxy", &format!("http://ann:p%40ss@{corporate}"))]));
    let mut client = send(&proxy, "CONNECT Outside.test:22 HTTP/1.1\r\n\r\n").await;
    assert_eq!(read_until(&mut client, "mock\n").await, "HTTP/1.1 200 OK\r\n\r\nSSH-2.0-mock\n");
    let want = "CONNECT outside.test:22 HTTP/1.1\r\nhost: outside.test:22\r\n\
                proxy-authorization: Basic YW5uOnBAc3M=\r\n\r\n";
    assert_eq!(seen.take(), ["accepted", want]);

    let reply = read_all(&mut send(&proxy, "CONNECT app.test:22 HTTP/1.1\r\n\r\n").await).await;
    assert!(reply.starts_with("HTTP/1.1 403") && reply.contains("loopback"), "{reply}");
    assert_eq!(seen.take(), [""; 0], "a name that is private here is not handed on");
}

#[tokio::test]
async fn plain_requests_go_to_it_as_whole_urls() {
    let (corporate, seen) = http_server(HEAD_END, OK).await;
    let settings = settings(&[("HTTP_PROXY", &format!("ann:pw@{corporate}"))]);
    let (proxy, events) = proxy_with("*", settings.clone());
    let mut client = send(&proxy, "GET http://outside.test/a HTTP/1.1\r\n\r\n").await;
    assert!(read_until(&mut client, "done").await.ends_with("done"));

    let url = "http://outside.test/a";
    let client = HttpClient::new(&url.parse().unwrap(), dialer(settings, &events)).unwrap();
    let response = client.send(hyper::Request::get(url).body("".into()).unwrap()).await.unwrap();
    assert_eq!(response.collect().await.unwrap().to_bytes(), "done");

    let seen = seen.take();
    for request in [&seen[1], &seen[3]] {
        assert!(request.starts_with("GET http://outside.test/a HTTP/1.1"), "{request}");
        assert!(request.contains("proxy-authorization: Basic YW5uOnB3"), "{request}");
    }
}

#[tokio::test]
async fn no_proxy_and_loopback_go_direct_and_its_refusal_is_passed_on() {
    let (corporate, _) = http_server(HEAD_END, "HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n").await;
    let (server, _) = echo_server().await;
    let settings = settings(&[("HTTPS_PROXY", &corporate.to_string()), ("NO_PROXY", "x.test, .app.test")]);
    let (proxy, _) = proxy_with(&format!("*:{} {server}", server.port()), settings);
    for (host, want) in [("app.test", "ping"), ("127.0.0.1", "ping"), ("other.test", "it answered 407")] {
        let mut client =
            send(&proxy, &format!("CONNECT {host}:{} HTTP/1.1\r\n\r\nping", server.port())).await;
        assert!(read_until(&mut client, want).await.ends_with(want), "{host}");
    }
}

#[tokio::test]
async fn an_unusable_setting_fails_without_going_direct_or_showing_its_password() {
    let (server, seen) = echo_server().await;
    let settings = settings(&[("HTTPS_PROXY", "socks5://ann:hunter2@unknown.test")]);
    let (proxy, _) = proxy_with(&format!("*:{} {server}", server.port()), settings);
    let request = format!("CONNECT app.test:{} HTTP/1.1\r\n\r\n", server.port());
    let reply = read_all(&mut send(&proxy, &request).await).await;
    assert!(
        reply.contains("HTTPS_PROXY is not an http or https URL") && !reply.contains("hunter2"),
        "{reply}"
    );
    assert_eq!(seen.take(), [""; 0]);
}
