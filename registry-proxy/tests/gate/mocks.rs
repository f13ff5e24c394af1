//! A scripted registry on loopback, a recording host, and a client of the gate.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::*;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use ic_mitm::{Dialer, DialerSettings, Interceptor, Origin, Target, body};
use ic_registry::*;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use ring::digest::{SHA256, SHA512, digest};
use serde_json::{Value, json};

pub(crate) const OLD: &str = "2020-01-02T03:04:05.000Z";

pub(crate) fn hours_ago(hours: i64) -> String {
    format!("{:.0}", Timestamp::now() - SignedDuration::from_hours(hours))
}

pub(crate) fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(digest(&SHA256, content.as_ref()))
}

pub(crate) fn integrity(content: impl AsRef<[u8]>) -> String {
    format!("sha512-{}", BASE64_STANDARD.encode(digest(&SHA512, content.as_ref())))
}

pub(crate) fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

type Reply = (u16, Vec<(&'static str, String)>, Bytes);

#[derive(Clone)]
pub(crate) struct Server {
    /// With no final slash.
    pub(crate) url: String,
    replies: Arc<Mutex<HashMap<String, Reply>>>,
    seen: Arc<Mutex<Vec<Request<Bytes>>>>,
}

impl Server {
    pub(crate) async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, replies: Arc::default(), seen: Arc::default() };
        let own = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let own = own.clone();
                let service = hyper::service::service_fn(move |request| own.clone().answer(request));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        server
    }

    /// A reply set for `PATH abbreviated` is for npm's short form.
    async fn answer(self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let (head, content) = request.into_parts();
        let is_short =
            head.headers.get("accept").is_some_and(|it| it.to_str().unwrap().contains("install-v1"));
        let short =
            self.replies.lock().get(&format!("{} abbreviated", head.uri)).filter(|_| is_short).cloned();
        let reply = short.or_else(|| self.replies.lock().get(&head.uri.to_string()).cloned());
        let (mut status, headers, reply) = reply.unwrap_or((404, vec![], "no".into()));
        if headers.iter().any(|(name, value)| {
            *name == "etag" && head.headers.get("if-none-match").is_some_and(|it| it == value)
        }) {
            status = 304;
        }
        let content = content.collect().await.unwrap().to_bytes();
        self.seen.lock().push(Request::from_parts(head, content));
        let response = headers
            .into_iter()
            .fold(Response::builder().status(status), |it, (name, value)| it.header(name, value));
        Ok(response.body(Full::new(reply)).unwrap())
    }

    pub(crate) fn put(&self, path: &str, content: impl Into<Bytes>) {
        self.reply(path, 200, &[], content);
    }

    pub(crate) fn reply(
        &self,
        path: &str,
        status: u16,
        headers: &[(&'static str, &str)],
        content: impl Into<Bytes>,
    ) {
        let headers = headers.iter().map(|(name, value)| (*name, value.to_string())).collect();
        self.replies.lock().insert(path.into(), (status, headers, content.into()));
    }

    /// What has arrived since the last look.
    pub(crate) fn seen(&self) -> Vec<Request<Bytes>> {
        std::mem::take(&mut self.seen.lock())
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.seen().iter().map(|request| request.uri().to_string()).collect()
    }

    pub(crate) fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    pub(crate) fn registry(&self, ecosystem: Ecosystem, path: &str) -> Registry {
        Registry::new(ecosystem, &self.at(path)).unwrap()
    }

    /// Serves an npm package whose tarballs hold their version's number, and returns its document.
    pub(crate) fn publish(&self, name: &str, versions: &[(&str, &str)], tags: Value) -> Value {
        let mut document = json!({"name": name, "dist-tags": tags, "versions": {}, "time": {"created": OLD}});
        for (version, date) in versions {
            let path = format!("/{name}/-/{}-{version}.tgz", name.rsplit('/').next().unwrap());
            let dist = json!({"tarball": self.at(&path), "integrity": integrity(version)});
            document["versions"][version] = json!({"name": name, "version": version, "dist": dist});
            document["time"][version] = json!(date);
            self.put(&path, version.to_string());
        }
        self.put(&format!("/{}", name.replace('/', "%2f")), document.to_string());
        document
    }
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) events: Mutex<Vec<Event>>,
    pub(crate) asked: Mutex<Vec<Event>>,
    pub(crate) approves: AtomicBool,
    pub(crate) is_broken: AtomicBool,
    pub(crate) projects: Mutex<Vec<Registry>>,
    pub(crate) denied_port: Mutex<Option<u16>>,
}

impl Host for Log {
    fn record<'a>(&'a self, event: &'a Event) -> ic_registry::Recording<'a> {
        Box::pin(async {
            if self.is_broken.load(Ordering::Relaxed) {
                return Err(std::io::Error::other("the disk is full"));
            }
            self.events.lock().push(event.clone());
            Ok(())
        })
    }

    fn approve<'a>(&'a self, held: &'a Event) -> Approval<'a> {
        self.asked.lock().push(held.clone());
        Box::pin(async {
            if self.approves.load(Ordering::Relaxed) { Ok(()) } else { Err("declined".into()) }
        })
    }

    fn denies(&self, target: &Target) -> bool {
        *self.denied_port.lock() == Some(target.port())
    }

    fn named_by_project(&self) -> Vec<Registry> {
        self.projects.lock().clone()
    }
}

pub(crate) struct Bench {
    pub(crate) registries: Registries,
    pub(crate) gate: PackageGate,
    /// Takes the requests in the gate's place.
    pub(crate) watcher: Option<Watcher>,
    pub(crate) log: Arc<Log>,
}

pub(crate) fn denying(patterns: &[&str]) -> RuleSettings {
    RuleSettings { denied: patterns.iter().map(ToString::to_string).collect(), ..RuleSettings::default() }
}

/// The control: with these rules nothing is held.
pub(crate) fn no_rules() -> RuleSettings {
    RuleSettings { quarantine_days: 0, ..RuleSettings::default() }
}

impl Bench {
    pub(crate) fn new(rules: RuleSettings, registries: impl Into<Vec<Registry>>) -> Self {
        let dialer = Dialer::new(DialerSettings::default());
        Self::on(&Registries::new(Rules::new(rules).unwrap(), registries.into(), dialer))
    }

    pub(crate) fn npm(rules: RuleSettings, server: &Server) -> Self {
        Self::new(rules, [server.registry(Ecosystem::Npm, "")])
    }

    /// Another sandbox of the same gateway.
    pub(crate) fn on(registries: &Registries) -> Self {
        let log = Arc::new(Log::default());
        Self {
            registries: registries.clone(),
            gate: PackageGate::new(registries, log.clone()),
            watcher: None,
            log,
        }
    }

    pub(crate) async fn get(&self, url: &str) -> Answered {
        self.send("GET", url, &[], "").await
    }

    pub(crate) async fn get_with(&self, url: &str, headers: &[(&str, &str)]) -> Answered {
        self.send("GET", url, headers, "").await
    }

    pub(crate) async fn send(
        &self,
        method: &str,
        url: &str,
        headers: &[(&str, &str)],
        content: impl Into<Bytes>,
    ) -> Answered {
        let request = headers
            .iter()
            .fold(Request::builder().method(method).uri(url), |it, (name, value)| it.header(*name, *value));
        let interceptor = self.watcher.as_ref().map_or(&self.gate as &dyn Interceptor, |watcher| watcher);
        let response = interceptor.handle(&origin(url), request.body(body::full(content)).unwrap()).await;
        let (head, mut body) = response.into_parts();
        let (mut content, mut is_whole) = (Vec::new(), true);
        while is_whole && let Some(frame) = body.frame().await {
            is_whole = frame.is_ok();
            content.extend_from_slice(&frame.ok().and_then(|it| it.into_data().ok()).unwrap_or_default());
        }
        if let Some(length) = head.headers.get("content-length").filter(|_| is_whole && method != "HEAD") {
            assert_eq!(length, &content.len().to_string());
        }
        let phrase =
            head.extensions.get::<ReasonPhrase>().map(|it| String::from_utf8_lossy(it.as_bytes()).into());
        let text = String::from_utf8_lossy(&content).into();
        Answered { status: head.status.as_u16(), phrase, headers: head.headers, text, is_whole }
    }

    /// The rule and the version of each refusal at `step`.
    pub(crate) fn denials(&self, step: Step) -> Vec<(Rule, String)> {
        let events = self.log.events.lock();
        let denials = events.iter().filter(|event| event.step == step && event.decision == Decision::Deny);
        denials.map(|event| (event.rule, event.version.clone().unwrap_or_default())).collect()
    }
}

pub(crate) fn origin(url: &str) -> Origin {
    Origin::of_url(&url.parse().unwrap()).unwrap()
}

#[derive(Debug)]
pub(crate) struct Answered {
    pub(crate) status: u16,
    pub(crate) phrase: Option<String>,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
    pub(crate) is_whole: bool,
}

impl Answered {
    #[track_caller]
    pub(crate) fn ok(&self) -> &str {
        assert!(self.status == 200 && self.is_whole, "{self:?}");
        &self.text
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.ok()).unwrap()
    }

    #[track_caller]
    pub(crate) fn refused(&self, status: u16, cause: &str) {
        assert!(self.status == status && self.text.contains(cause), "wanted {status} {cause:?}: {self:?}");
    }

    /// The versions in an npm document.
    #[track_caller]
    pub(crate) fn versions(&self) -> Vec<String> {
        self.json()["versions"].as_object().unwrap().keys().cloned().collect()
    }
}
