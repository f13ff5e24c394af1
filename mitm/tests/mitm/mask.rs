//! Hiding real keys in responses.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use http_body_util::BodyExt;
use http_body_util::channel::Channel;
use hyper::Response;
use ic_mitm::{Body, BodyError, Secrets, body, mask};
use proptest::prelude::*;

const KEY: &str = "sk-real/sk-0123";
const HIDDEN: &str = "***************";

fn masked(encoding: &str, body: Body) -> Response<Body> {
    let response =
        Response::builder().header("content-encoding", encoding).header("x-echo", format!("<{KEY}>"));
    mask(response.body(body).unwrap(), &Secrets::new([KEY]))
}

fn in_chunks(bytes: &[u8], size: usize) -> Body {
    let (mut sender, chunks) = Channel::<Bytes>::new(bytes.len() / size + 1);
    bytes
        .chunks(size)
        .for_each(|chunk| sender.try_send(hyper::body::Frame::data(chunk.to_vec().into())).unwrap());
    body::boxed(chunks)
}

fn read(response: Response<Body>) -> Result<Bytes, BodyError> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    Ok(runtime.block_on(response.into_body().collect())?.to_bytes())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]
    #[test]
    fn chunks_and_compression_do_not_change_the_result(
        parts in prop::collection::vec(prop::sample::select(vec![KEY, "sk-real/", "sk-", "s", " é"]), 1..12),
        size in 1..40usize,
    ) {
        let text = parts.concat();
        let mut deflate = ZlibEncoder::new(Vec::new(), Compression::default());
        deflate.write_all(text.as_bytes()).unwrap();
        for (encoding, bytes) in
            [("identity", text.clone().into_bytes()), ("GZIP", gzip(text.as_bytes())), ("deflate", deflate.finish().unwrap())]
        {
            prop_assert_eq!(read(masked(encoding, in_chunks(&bytes, size))).unwrap(), text.replace(KEY, HIDDEN));
        }
    }
}

#[test]
fn headers_and_escaped_spellings_are_hidden() {
    let response = masked("identity", body::full(r"sk-real\/sk-0123 sk-real%2Fsk-0123"));
    assert_eq!(response.headers()["x-echo"], format!("<{HIDDEN}>"));
    assert_eq!(read(response).unwrap(), format!("{HIDDEN}* {HIDDEN}**"));
}

#[tokio::test]
async fn only_what_could_begin_a_secret_is_held_back() {
    for compressed in [false, true] {
        let (mut sender, chunks) = Channel::<Bytes>::new(1);
        let mut body = masked(if compressed { "gzip" } else { "identity" }, body::boxed(chunks)).into_body();
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        for (sent, shown) in
            [("data: 1\n\n", "data: 1\n\n"), ("a task-re", "a ta"), ("port\n", "sk-report\n")]
        {
            encoder.write_all(sent.as_bytes()).and_then(|()| encoder.flush()).unwrap();
            let chunk = if compressed { std::mem::take(encoder.get_mut()) } else { sent.into() };
            sender.send_data(chunk.into()).await.unwrap();
            assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), shown);
        }
    }
}

#[test]
fn a_bomb_a_cut_body_and_an_unknown_encoding_are_refused() {
    let megabyte = gzip(&vec![0; 1 << 20]);
    assert_eq!(read(masked("gzip", body::full(megabyte.repeat(2)))).unwrap().len(), 2 << 20);
    let bomb = read(masked("gzip", body::full(megabyte.repeat(1000))));
    assert!(bomb.unwrap_err().to_string().contains("expands"));
    assert!(read(masked("gzip", body::full(megabyte[..500].to_vec()))).is_err());
    for encoding in ["br", "gzip, gzip"] {
        assert_eq!(masked(encoding, body::full(KEY)).status(), 502);
    }
}

#[test]
fn a_stock_password_is_not_masked() {
    let listing = || Response::new(body::full("password-hash, passw0rd-hash"));
    let masked = mask(listing(), &Secrets::new(["password", "passw0rd"]));
    assert_eq!(read(masked).unwrap(), "password-hash, ********-hash");
}
