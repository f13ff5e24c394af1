//! Reads the name that a TLS client asks for. A CDN picks the site by that name, whichever host was dialled.

use std::io;

use rustls::server::Acceptor;
use tokio::io::{AsyncBufRead, AsyncBufReadExt};

/// The first two bytes of a handshake record, in every version of TLS.
pub(crate) const TLS_START: [u8; 2] = [0x16, 0x03];

/// Reads a whole `ClientHello`, however it is split, and returns the bytes that were read and the name in them. It
/// stops, with no name, as soon as the bytes prove not to be TLS. rustls bounds the size of a hello.
///
/// It stops, with no name, as soon as they prove not to be TLS. rustls bounds the size of a hello.
pub(crate) async fn read(client: &mut (impl AsyncBufRead + Unpin)) -> io::Result<(Vec<u8>, Option<String>)> {
    let (mut read, mut acceptor) = (Vec::new(), Acceptor::default());
    loop {
        let more = client.fill_buf().await?;
        let count = acceptor.read_tls(&mut &*more)?;
        read.extend_from_slice(&more[..count]);
        client.consume(count);
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if read.iter().zip(TLS_START).any(|(byte, wanted)| *byte != wanted) {
            return Ok((read, None));
        }
        if let Some(hello) = acceptor.accept().map_err(|(cause, _)| io::Error::other(cause))? {
            return Ok((read, hello.client_hello().server_name().map(str::to_owned)));
        }
    }
}
