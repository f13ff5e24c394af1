//! An HTTPS server on loopback that accepts only the real key.

#![expect(deprecated, reason = "`ring` is the only provider in this build")]

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub(super) const REAL_KEY: &str = "made-up-key-0123456789abcdefghijklmnopqrstuvwxyz";

pub(super) const CHUNKS: usize = 500;
pub(super) const MEGABYTE: usize = 1_000_000;
const CHUNK_PAUSE: Duration = Duration::from_millis(2);

/// Returns its port and its certificate.
pub(super) fn start() -> Result<(u16, String)> {
    let own = rcgen::generate_simple_self_signed(["localhost".into()])?;
    let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let config = Arc::new(
        ServerConfig::builder().with_no_client_auth().with_single_cert(vec![own.cert.der().clone()], key)?,
    );
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let config = config.clone();
            std::thread::spawn(move || serve(stream, config));
        }
    });
    Ok((port, own.cert.pem()))
}

fn serve(stream: TcpStream, config: Arc<ServerConfig>) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config)?, stream));
    loop {
        let head = read_head(&mut stream)?;
        let mut send = |text: &str| stream.get_mut().write_all(text.as_bytes());
        let sized = |length| format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n");
        let path = head.split(' ').nth(1).unwrap_or_default();
        if !head.contains(REAL_KEY) {
            send("HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n")?;
        } else if let Some(megabytes) = path.strip_prefix("/download/") {
            let (megabytes, block) = (megabytes.parse()?, "0123456789".repeat(MEGABYTE / 10));
            send(&sized(megabytes * MEGABYTE))?;
            (0..megabytes).try_for_each(|_| send(&block))?;
        } else if path == "/stream" {
            send("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")?;
            // mitmproxy starts to stream a body only once it has grown past a size.
            send(&format!("800\r\n{}\n\r\n", " ".repeat(0x7ff)))?;
            for _ in 0..CHUNKS {
                std::thread::sleep(CHUNK_PAUSE);
                let event = format!("data: {}\n", UNIX_EPOCH.elapsed()?.as_nanos());
                send(&format!("{:x}\r\n{event}\r\n", event.len()))?;
            }
            send("0\r\n\r\n")?;
        } else {
            send(&(sized(500) + &"x".repeat(500)))?;
        }
    }
}

pub(super) fn read_head(stream: &mut impl BufRead) -> Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        anyhow::ensure!(stream.read_line(&mut head)? > 0, "the connection closed");
    }
    Ok(head)
}
