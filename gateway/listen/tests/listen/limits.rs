//! The limits of `docs/reference/limits.md` at their usual values, each just under and just over.

use std::fs;
use std::time::Duration;

use ic_listen::{Address, Limits, Options, Tls};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};

use crate::bounds::{until_closed, written};
use crate::client::{Answer, Client, call};
use crate::clock::{TICK, lasts, pass, settle, stopped};
use crate::stub::{start, unbound};

/// Closes with a reset, so that thousands of them do not leave the machine short of ports.
async fn fleeting(client: &Client) -> TcpStream {
    let stream = client.connect().await;
    stream.set_zero_linger().unwrap();
    stream
}

async fn ask(client: &Client, method: &str, path: &str, body: impl ToString) -> Answer {
    client.send_on(fleeting(client).await, method, path, body).await
}

#[tokio::test]
async fn bodies_that_are_still_arriving() {
    stopped(async {
        let (_stub, _listeners, client) = start(Limits { message_bytes: 1000, ..Limits::default() }).await;
        let (session, mut open) = (client.session().await, Vec::new());
        let whole = format!("{:1000}", call("echo", json!({})).to_string());
        for (bytes, count, want) in [(750, 4, 200), (1, 1, 429)] {
            for _ in 0..count {
                open.push(written(&session, &(session.head("content-length: 1000") + &whole[..bytes])).await);
            }
            settle().await;
            assert_eq!(session.post(&whole).await.status, want);
        }
        let other = client.with("authorization", "Bearer token-b").session().await;
        assert_eq!(other.post(&whole).await.status, 200);
    })
    .await;
}

#[tokio::test]
async fn waits_for_a_request() {
    stopped(async {
        let (_stub, _listeners, client) = start(Limits::default()).await;
        let in_head = written(&client, "POST /mcp HTTP/1.1\r\n").await;
        assert_eq!(lasts(Duration::from_secs(10), until_closed(in_head)).await, "");

        let mut in_body =
            BufReader::new(written(&client, &(client.head("content-length: 2") + "{")).await).lines();
        let status = lasts(Duration::from_secs(30), in_body.next_line()).await.unwrap().unwrap();
        assert_eq!(status, "HTTP/1.1 408 Request Timeout");

        for next in ["", "GET /healthz HTTP/1.1\r\n"] {
            let requests = format!("GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n{next}");
            let (mut stream, mut said) = (written(&client, &requests).await, String::new());
            lasts(Duration::from_secs(120), stream.read_to_string(&mut said)).await.unwrap();
            assert!(said.ends_with("ok\n"), "{said}");
        }
    })
    .await;
}

#[tokio::test]
async fn the_wait_for_a_tls_handshake() {
    stopped(async {
        let folder = tempfile::tempdir().unwrap();
        let (chain, key) = (folder.path().join("chain.pem"), folder.path().join("key.pem"));
        let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        fs::write(&chain, pair.cert.pem()).unwrap();
        fs::write(&key, pair.signing_key.serialize_pem()).unwrap();
        let tls = Some(Tls::load(&chain, &key).unwrap());
        let (_stub, listeners) = unbound(Options { tls, ..Options::default() });
        let client = Client::new(&listeners.bind(&"127.0.0.1:0".parse().unwrap()).await.unwrap());
        let in_hello = written(&client, "\x16\x03\x01").await;
        assert_eq!(lasts(Duration::from_secs(10), until_closed(in_hello)).await, "");
    })
    .await;
}

/// On a Unix socket, whose buffer is full at once. TCP's goes on growing for a while.
#[tokio::test]
async fn a_client_that_takes_no_output() {
    stopped(async {
        let (folder, limit) = (tempfile::tempdir().unwrap(), Duration::from_secs(30));
        let (path, (_stub, listeners)) = (folder.path().join("mcp.sock"), unbound(Options::default()));
        listeners.bind(&Address::Unix(path.clone())).await.unwrap();
        let request = format!("{}\n", call("echo", json!({"text": "x".repeat(2 << 20)})));
        for (wait, is_whole) in [(limit - TICK, true), (limit + TICK, false)] {
            let (mut stream, mut line) = (UnixStream::connect(&path).await.unwrap(), String::new());
            stream.write_all(request.as_bytes()).await.unwrap();
            stream.readable().await.unwrap();
            pass(wait).await;
            BufReader::new(stream).read_line(&mut line).await.unwrap();
            assert_eq!(line.ends_with('\n'), is_whole);
        }
    })
    .await;
}

#[tokio::test]
async fn silence_on_a_stream_and_in_a_session() {
    stopped(async {
        let (_stub, _listeners, client) = start(Limits::default()).await;
        let mut stream = client.get("/sse").await;
        stream.event().await.unwrap();
        assert_eq!(lasts(Duration::from_secs(15), stream.block()).await.unwrap(), ":\n\n");

        let (session, limit) = (client.session().await, Duration::from_hours(8));
        for (wait, want) in [(limit - TICK, 200), (limit + TICK, 404)] {
            pass(wait).await;
            assert_eq!(session.probe().await, want);
        }
    })
    .await;
}

/// One test for TCP and Unix sockets, so that they do not need their descriptors at the same time.
#[tokio::test]
async fn connections_in_all_and_of_one_principal() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    assert!(hard >= 9000, "this test needs 9,000 descriptors");
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
    stopped(async {
        let (_stub, listeners, ann) = start(Limits::default()).await;
        let (bob, mut held) = (ann.with("authorization", "Bearer token-b"), Vec::new());
        let mut hold = async |client: &Client, count| {
            for _ in 0..count {
                held.push(ask(client, "GET", "/sse", "").await);
                assert_eq!(held.last().unwrap().status, 200);
            }
        };
        hold(&ann, 2048).await;
        assert_eq!(ann.get("/sse").await.status, 429);
        hold(&bob, 2046).await;
        let strangers = [ann.connect().await, ann.connect().await];
        settle().await;
        for stranger in strangers {
            assert_eq!(stranger.try_read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
            hold(&bob, 1).await;
            assert_eq!(until_closed(stranger).await, "");
        }
        assert_eq!(until_closed(ann.connect().await).await, "");
        drop(held);

        let folder = tempfile::tempdir().unwrap();
        let (path, mut held) = (folder.path().join("mcp.sock"), Vec::new());
        listeners.drain(async {}).await;
        let (_stub, listeners) = unbound(Options::default());
        listeners.bind(&Address::Unix(path.clone())).await.unwrap();
        let request = format!("{}\n", call("echo", json!({})));
        for count in 1..=2049 {
            let mut stream = UnixStream::connect(&path).await.unwrap();
            let is_served =
                stream.write_all(request.as_bytes()).await.is_ok() && stream.read_u8().await.is_ok();
            assert_eq!(is_served, count <= 2048, "{count}");
            held.push(stream);
        }
    })
    .await;
}

#[tokio::test]
async fn sessions_of_one_principal() {
    stopped(async {
        let (_stub, _listeners, client) = start(Limits::default()).await;
        let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}});
        let initialize = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        let open = async || {
            let answer = ask(&client, "POST", "/mcp", &initialize).await;
            assert_eq!(answer.status, 200);
            client.with("mcp-session-id", answer.header("mcp-session-id"))
        };
        // The call goes on without its connection.
        let keep_busy = async |session: Client| {
            assert_eq!(ask(&session, "POST", "/mcp", call("report", json!({}))).await.status, 200);
        };
        for _ in 0..4094 {
            keep_busy(open().await).await;
        }
        let (older, newer) = (open().await, open().await);
        for session in [&older, &newer] {
            pass(TICK).await;
            assert_eq!(session.probe().await, 200);
        }
        keep_busy(open().await).await;
        assert_eq!((older.probe().await, newer.probe().await), (404, 200));
        keep_busy(newer).await;
        assert_eq!(client.post(&initialize).await.status, 429);
    })
    .await;
}
