//! A fake resolver, a recording gate and scripted loopback servers.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ic_mitm::*;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};

/// What the mocks saw, in order.
#[derive(Clone, Default)]
pub(crate) struct Events(Arc<Mutex<Vec<String>>>);

impl Events {
    pub(crate) fn push(&self, event: impl Into<String>) {
        self.0.lock().unwrap().push(event.into());
    }

    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

struct FakeResolver(Events);

impl Resolver for FakeResolver {
    fn resolve<'a>(&'a self, name: &'a str) -> Lookup<'a> {
        self.0.push(format!("resolve {name}"));
        Box::pin(async move {
            match name {
                "app.test" | "other.test" => Ok(vec![IpAddr::from([127, 0, 0, 1])]),
                "two.test" => Ok(vec![IpAddr::from([127, 0, 0, 1]), IpAddr::from([127, 0, 0, 2])]),
                "silent.test" => std::future::pending().await,
                _ => Err(io::Error::other("no such name")),
            }
        })
    }
}

pub(crate) fn dialer(settings: DialerSettings, events: &Events) -> Dialer {
    Dialer::with_resolver(settings, FakeResolver(events.clone()))
}

pub(crate) struct RecordingGate(HostRules, Events);

impl Gate for RecordingGate {
    async fn admit(&self, target: &Target) -> Result<Permit, Refusal> {
        self.1.push(format!("admit {target}"));
        match self.0.judge(target) {
            HostVerdict::Allowed { .. } => Ok(Permit::under(&self.0)),
            verdict => Err(Refusal { reason: format!("{verdict:?}\r\nInjected: yes") }),
        }
    }

    fn dial_failed(&self, target: &Target, error: &DialError) {
        self.1.push(format!("failed {target}: {error}"));
    }
}

/// `allowed` is a list separated by spaces.
pub(crate) fn proxy_with(allowed: &str, settings: DialerSettings) -> (Proxy<RecordingGate>, Events) {
    let events = Events::default();
    let rules = HostRules::new(&allowed.split_whitespace().collect::<Vec<_>>(), &["denied.test"]).unwrap();
    (Proxy::new(RecordingGate(rules, events.clone()), dialer(settings, &events)), events)
}

pub(crate) fn proxy(allowed: &str) -> (Proxy<RecordingGate>, Events) {
    proxy_with(allowed, DialerSettings::default())
}

/// Opens a connection to the proxy and sends `request`.
pub(crate) async fn send(proxy: &Proxy<RecordingGate>, request: &str) -> DuplexStream {
    let (mut ours, theirs) = tokio::io::duplex(1 << 20);
    tokio::spawn(proxy.clone().serve_proxy(theirs));
    // A proxy that is full may already have hung up.
    let _ = ours.write_all(request.as_bytes()).await;
    ours
}

/// Reads up to and including `end`, or to the end of the stream.
pub(crate) async fn read_until(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut read = Vec::new();
    let reading = async {
        while !read.ends_with(end.as_bytes())
            && let Ok(byte) = stream.read_u8().await
        {
            read.push(byte);
        }
    };
    tokio::time::timeout(Duration::from_secs(120), reading).await.unwrap();
    String::from_utf8(read).unwrap()
}

pub(crate) async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    read_until(stream, "\r\n\r\n").await
}

pub(crate) async fn read_all(stream: &mut (impl AsyncRead + Unpin)) -> String {
    read_until(stream, "\0").await
}

/// A loopback server. Its events begin with `accepted` for each connection.
pub(crate) async fn listen<F: Future<Output = ()> + Send + 'static>(
    serve: impl Fn(TcpStream, Events) -> F + Send + 'static,
) -> (SocketAddr, Events) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, events) = (listener.local_addr().unwrap(), Events::default());
    let seen = events.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            seen.push("accepted");
            tokio::spawn(serve(stream, seen.clone()));
        }
    });
    (address, events)
}

pub(crate) async fn echo_server() -> (SocketAddr, Events) {
    listen(|mut stream, _| async move {
        let (mut reader, mut writer) = stream.split();
        let _ = tokio::io::copy(&mut reader, &mut writer).await;
    })
    .await
}

/// Records each request up to `request_end` and answers it with `reply`.
pub(crate) async fn http_server(request_end: &'static str, reply: &'static str) -> (SocketAddr, Events) {
    listen(move |mut stream, seen| async move {
        while let request = read_until(&mut stream, request_end).await
            && !request.is_empty()
        {
            seen.push(request);
            let _ = stream.write_all(reply.as_bytes()).await;
        }
    })
    .await
}

pub(crate) const HEAD_END: &str = "\r\n\r\n";
pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\ndone";
