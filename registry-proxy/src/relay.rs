//! Streams a file to the client, and keeps its end back until its digest has been checked.

use std::collections::VecDeque;

use bytes::Bytes;
use http_body_util::Channel;
use hyper::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, ETAG, HeaderName, LAST_MODIFIED,
};
use hyper::{Method, Response, StatusCode};
use ic_mitm::{Body, BodyError, body};
use url::Url;

use crate::access::RegistryAccess;
use crate::answer::Pieces;
use crate::digest::Digest;
use crate::fetch::{Outgoing, next_chunk};
use crate::refused::{Outcome, Refused};
use crate::{Event, Rule};

/// How much of a file's end is held back until its digest is checked. A smaller file with a wrong digest is refused
/// outright; a larger one is cut short.
const HELD_BACK_BYTES: usize = 256 << 10;
/// `Accept-Ranges` is not among them, since a part of a file cannot be checked.
const PASSED_HEADERS: [HeaderName; 6] =
    [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING, CACHE_CONTROL, ETAG, LAST_MODIFIED];

impl RegistryAccess {
    /// Records `event` and answers with the bytes at `url`, unchanged.
    pub(crate) async fn relay(
        &self,
        method: &Method,
        url: Url,
        digest: Option<Digest>,
        event: Event,
    ) -> Outcome<Response<Body>> {
        let turn = self.sandbox.transfers.clone().acquire_owned().await;
        let (_, upstream) = self.send(Outgoing::for_file(method.clone(), url), &event).await?;
        let (head, body) = upstream.into_parts();
        if head.status != StatusCode::OK {
            return Err(Refused::of_status(head.status));
        }
        let mut response = Response::new(Body::default());
        let passed =
            PASSED_HEADERS.into_iter().filter_map(|name| Some((head.headers.get(&name)?.clone(), name)));
        response.headers_mut().extend(passed.map(|(value, name)| (name, value)));
        if method == Method::HEAD {
            return Ok(response);
        }
        let file = event.file.clone().unwrap_or_default();
        let mut checked =
            CheckedFile { body: Some(body), digest, file, held: VecDeque::new(), held_bytes: 0 };
        checked.fill().await?;
        if checked.body.is_none() {
            let mut whole = Pieces::default();
            checked.held.into_iter().for_each(|chunk| whole.push(chunk));
            *response.body_mut() = body::boxed(whole);
            return Ok(response);
        }
        let (mut sender, channel) = Channel::<Bytes, BodyError>::new(1);
        let access = self.clone();
        tokio::spawn(async move {
            let _turn = turn;
            while let Some(chunk) = checked.held.pop_front() {
                checked.held_bytes -= chunk.len();
                if sender.send_data(chunk).await.is_err() {
                    return;
                }
                if let Err(refused) = checked.fill().await {
                    return sender.abort(access.log(event, refused).await.reason.into());
                }
            }
        });
        *response.body_mut() = body::boxed(channel);
        Ok(response)
    }
}

struct CheckedFile {
    /// `None` once the whole file has arrived and its digest has matched.
    body: Option<Body>,
    digest: Option<Digest>,
    file: String,
    held: VecDeque<Bytes>,
    held_bytes: usize,
}

impl CheckedFile {
    /// Reads until the first held chunk may be released.
    async fn fill(&mut self) -> Outcome<()> {
        while let Some(body) = &mut self.body
            && self.held_bytes - self.held.front().map_or(0, Bytes::len) < HELD_BACK_BYTES
        {
            let Some(chunk) = next_chunk(body).await? else { return self.finish() };
            self.digest.iter_mut().for_each(|digest| digest.update(&chunk));
            self.held_bytes += chunk.len();
            self.held.extend(Some(chunk).filter(|chunk| !chunk.is_empty()));
        }
        Ok(())
    }

    fn finish(&mut self) -> Outcome<()> {
        if let Some(digest) = self.digest.take()
            && let name = digest.name
            && !digest.matches()
        {
            let reason =
                format!("{} is refused: its {name} digest is not the one that the registry lists", self.file);
            return Err(Refused::forbidden(Rule::Digest, reason));
        }
        self.body = None;
        Ok(())
    }
}
