//! The package gate in front of a registry on loopback.
//!
//! The gate is asked only for URLs of that registry, which never redirects, so it dials nothing else.

pub(crate) mod metadata;
pub(crate) mod paths;

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use ic_mitm::{Dialer, DialerSettings, Interceptor, Origin, body};
use ic_registry::{Approval, Ecosystem, Event, Host, PackageGate, Registries, Registry, RuleSettings, Rules};
use parking_lot::Mutex;
use tokio::net::TcpListener;

const BASE: &str = "/base/";
/// A whole package, and one version of another.
const DENIED: [&str; 2] = ["bad", "pkg@2.0.0"];

struct Scene {
    gate: PackageGate,
    origin: Origin,
    /// The path and query of each request that reached the registry.
    asked: Arc<Mutex<Vec<String>>>,
}

impl Scene {
    /// `serve` gives the registry's answer at a path, in which `ORIGIN` stands for its own.
    async fn new(ecosystem: Ecosystem, serve: impl Fn(&str) -> String + Clone + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("a bound port"));
        let registry = Registry::new(ecosystem, &format!("{url}{BASE}")).expect("a base URL");
        let (origin, asked) = (registry.origin().clone(), Arc::<Mutex<Vec<String>>>::default());
        let log = asked.clone();
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            log.lock().push(request.uri().to_string());
            let content = Bytes::from(serve(request.uri().path()).replace("ORIGIN", &url));
            std::future::ready(Ok::<_, Infallible>(Response::new(Full::new(content))))
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                // Thousands of connections a second would otherwise use up the ports in TIME_WAIT.
                stream.set_zero_linger().expect("a socket option");
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        let denied = DENIED.map(String::from).into();
        let rules = Rules::new(RuleSettings { denied, quarantine_days: 0, ..RuleSettings::default() });
        let dialer = Dialer::new(DialerSettings::default());
        let registries = Registries::new(rules.expect("valid rules"), vec![registry], dialer);
        Self { gate: PackageGate::new(&registries, Arc::new(Nobody)), origin, asked }
    }

    /// The body of a success. `rest` follows the base URL.
    async fn get(&self, rest: &str, headers: &[(&str, &str)]) -> Option<String> {
        let request = Request::get(format!("{}{BASE}{rest}", self.origin));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = self.gate.handle(&self.origin, request.body(body::full("")).ok()?).await;
        let is_success = response.status().is_success();
        let content = response.into_body().collect().await.ok().filter(|_| is_success)?.to_bytes();
        Some(String::from_utf8(content.into()).expect("text stays text"))
    }
}

struct Nobody;

impl Host for Nobody {
    fn record<'a>(&'a self, event: &'a Event) -> ic_registry::Recording<'a> {
        let texts =
            [&event.package, &event.version, &event.file].into_iter().flatten().chain([&event.reason]);
        assert!(
            texts.flat_map(|text| text.chars()).all(|it| !it.is_control()),
            "not safe to print: {event:?}"
        );
        Box::pin(async { Ok(()) })
    }

    fn approve<'a>(&'a self, held: &'a Event) -> Approval<'a> {
        panic!("a person is asked about what is denied: {held:?}")
    }
}
