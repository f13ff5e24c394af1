//! Unix sockets and TLS.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use ic_listen::{Address, Options, Tls};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio_rustls::TlsConnector;

use crate::client::{Client, call, soon};
use crate::stub::unbound;

#[tokio::test]
async fn a_unix_socket_is_private_and_replaces_only_a_stale_one() {
    let folder = tempfile::tempdir().unwrap();
    let (path, notes) = (folder.path().join("mcp.sock"), folder.path().join("notes"));
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    fs::write(&notes, "kept").unwrap();
    let (_stub, listeners) = unbound(Options::default());
    listeners.bind(&Address::Unix(path.clone())).await.unwrap();
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    for (taken, cause) in [(&path, "another process is listening"), (&notes, "not a socket")] {
        let error = listeners.bind(&Address::Unix(taken.clone())).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }

    let (mut stream, mut answer) = (UnixStream::connect(&path).await.unwrap(), String::new());
    stream.write_all(format!("{}\n", call("echo", json!({"a": 1}))).as_bytes()).await.unwrap();
    stream.shutdown().await.unwrap();
    soon(stream.read_to_string(&mut answer)).await.unwrap();
    assert_eq!(answer, "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":1}}\n");
    soon(listeners.drain(std::future::pending())).await;
    assert!(!path.exists() && notes.exists());
}

#[tokio::test]
async fn tls_serves_with_a_matching_pair_and_names_a_wrong_file() {
    let folder = tempfile::tempdir().unwrap();
    let (chain, key) = (folder.path().join("chain.pem"), folder.path().join("key.pem"));
    let pair = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    fs::write(&chain, pair.cert.pem()).unwrap();
    fs::write(&key, rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    assert!(Tls::load(&chain, &key).is_err());
    fs::write(&key, pair.signing_key.serialize_pem()).unwrap();
    assert!(Tls::load(&key, &key).err().unwrap().to_string().contains("key.pem"));

    let (_stub, listeners) = unbound(Options { tls: Tls::load(&chain, &key).ok(), ..Options::default() });
    let url = listeners.bind(&"127.0.0.1:0".parse().unwrap()).await.unwrap();
    assert!(url.starts_with("https://127.0.0.1:"));
    let (client, mut roots) = (Client::new(&url), rustls::RootCertStore::empty());
    roots.add(pair.cert.der().clone()).unwrap();
    #[expect(deprecated, reason = "only one provider is built")]
    let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
    let handshake =
        TlsConnector::from(Arc::new(config)).connect("localhost".try_into().unwrap(), client.connect().await);
    assert_eq!(client.send_on(soon(handshake).await.unwrap(), "GET", "/healthz", "").await.status, 200);
}
