//! Loads the origin with the key in `KEY`, through `HTTPS_PROXY` if that is set.

#![expect(deprecated, reason = "`ring` is the only provider in this build")]

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{env, fs};

use anyhow::{Result, anyhow, ensure};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::origin::{CHUNKS, MEGABYTE, read_head};
use crate::measure::percentile;

const CONNECTIONS: usize = 8;
const LOAD_TIME: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Args {
    port: u16,
    megabytes: u64,
    /// Gets requests per second, a chunk's delay in seconds, and the download's time in seconds.
    report: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let unfinished = args.report.with_extension("new");
    fs::write(&unfinished, serde_json::to_vec(&measure(args).map_err(|error| format!("{error:#}")))?)?;
    fs::rename(unfinished, &args.report)?;
    // The gateway would start a server again that exits.
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

fn measure(args: &Args) -> Result<[f64; 3]> {
    let connections: Vec<_> = (0..CONNECTIONS).map(|_| Connection::open(args.port)).collect::<Result<_>>()?;
    let began = Instant::now();
    let load = move |mut connection: Connection| -> Result<u32> {
        let mut requests = 0;
        while began.elapsed() < LOAD_TIME {
            connection.fetch("/", 500)?;
            requests += 1;
        }
        Ok(requests)
    };
    let threads: Vec<_> = connections.into_iter().map(|own| std::thread::spawn(move || load(own))).collect();
    let counts = threads.into_iter().map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?);
    let rate = f64::from(counts.sum::<Result<u32>>()?) / began.elapsed().as_secs_f64();

    let (mut connection, mut delays) = (Connection::open(args.port)?, Vec::new());
    connection.get("/stream")?;
    for line in connection.stream.lines() {
        if let Some(sent) = line?.strip_prefix("data: ") {
            delays.push(UNIX_EPOCH.elapsed()?.saturating_sub(Duration::from_nanos(sent.parse()?)));
        }
        if delays.len() == CHUNKS {
            break;
        }
    }
    ensure!(delays.len() == CHUNKS, "the stream was cut short");

    let (mut connection, began) = (Connection::open(args.port)?, Instant::now());
    connection.fetch(&format!("/download/{}", args.megabytes), args.megabytes * MEGABYTE as u64)?;
    Ok([rate, percentile(&mut delays, 50).as_secs_f64(), began.elapsed().as_secs_f64()])
}

struct Connection {
    stream: BufReader<StreamOwned<ClientConnection, TcpStream>>,
    headers: String,
}

impl Connection {
    fn open(port: u16) -> Result<Self> {
        let (host, proxy) = (format!("localhost:{port}"), env::var("HTTPS_PROXY").ok());
        let mut stream =
            TcpStream::connect(proxy.as_ref().map_or(&*host, |url| url.trim_start_matches("http://")))?;
        stream.set_nodelay(true)?;
        if proxy.is_some() {
            stream.write_all(format!("CONNECT {host} HTTP/1.1\r\nhost: {host}\r\n\r\n").as_bytes())?;
            read_head(&mut BufReader::new(&stream))?;
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_file_iter(env::var("SSL_CERT_FILE")?)?.flatten());
        let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let tls = ClientConnection::new(Arc::new(config), "localhost".try_into()?)?;
        let headers = format!("host: {host}\r\nx-key: {}\r\n", env::var("KEY")?);
        let mut connection = Self { stream: BufReader::new(StreamOwned::new(tls, stream)), headers };
        connection.fetch("/", 500)?;
        Ok(connection)
    }

    fn get(&mut self, path: &str) -> Result<()> {
        self.stream.get_mut().write_all(format!("GET {path} HTTP/1.1\r\n{}\r\n", self.headers).as_bytes())?;
        let head = read_head(&mut self.stream)?;
        ensure!(head.starts_with("HTTP/1.1 200"), "{head}");
        Ok(())
    }

    fn fetch(&mut self, path: &str, length: u64) -> Result<()> {
        self.get(path)?;
        ensure!(
            io::copy(&mut (&mut self.stream).take(length), &mut io::sink())? == length,
            "the body was cut short"
        );
        Ok(())
    }
}
