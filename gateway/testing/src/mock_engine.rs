//! A Docker engine that runs nothing. It has the image `here`, and fails every pull and build.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::Arc;

use ic_docker::Engine;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::watch;

use crate::scene::Scene;

/// Where the answer to a request whose line holds this text stops, until [`MockEngine::release`].
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stall {
    #[default]
    Nowhere,
    Head(&'static str),
    Body(&'static str),
}

#[derive(Default)]
pub struct Script {
    pub stall: Stall,
    /// How many containers it lists.
    pub containers: usize,
    /// What a build prints.
    pub build_output: String,
    /// Why a pull or a build fails.
    pub failure: String,
}

#[derive(Default)]
struct Traffic {
    /// The line and the body of each.
    requests: Vec<(String, String)>,
    is_stalled: bool,
}

pub struct MockEngine {
    script: Script,
    state: watch::Sender<Traffic>,
}

impl MockEngine {
    pub fn start(socket: &Path, script: Script) -> Arc<Self> {
        let listener = UnixListener::bind(socket).unwrap();
        let engine = Arc::new(Self { script, state: watch::Sender::default() });
        let serving = engine.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serving.clone().serve(stream));
            }
        });
        engine
    }

    pub async fn stalled(&self) {
        self.state.subscribe().wait_for(|state| state.is_stalled).await.unwrap();
    }

    pub fn release(&self) {
        self.state.send_modify(|state| state.is_stalled = false);
    }

    /// The bodies of the requests whose lines hold `text`, except those for the container that probes the default masks.
    pub fn received(&self, text: &str) -> Vec<String> {
        let state = self.state.borrow();
        state
            .requests
            .iter()
            .filter(|(line, _)| line.contains(text) && !line.contains("probe"))
            .map(|(_, body)| body.clone())
            .collect()
    }

    async fn serve(self: Arc<Self>, stream: UnixStream) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let (line, body) = read_request(&mut stream).await?;
        self.state.send_modify(|state| state.requests.push((line.clone(), body)));
        let (status, values) = self.answer(&line);
        let body: String = values.iter().map(|value| format!("{value}\n")).collect();
        let head =
            format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
        self.stall_if(matches!(self.script.stall, Stall::Head(text) if line.contains(text))).await;
        stream.write_all(head.as_bytes()).await?;
        self.stall_if(matches!(self.script.stall, Stall::Body(text) if line.contains(text))).await;
        stream.write_all(body.as_bytes()).await
    }

    async fn stall_if(&self, is_wanted: bool) {
        if is_wanted {
            // Nothing shows when the client has read what was sent, but it runs on this thread.
            for _ in 0..100 {
                tokio::task::yield_now().await;
            }
            self.state.send_modify(|state| state.is_stalled = true);
            self.state.subscribe().wait_for(|state| !state.is_stalled).await.unwrap();
        }
    }

    fn answer(&self, line: &str) -> (u16, Vec<Value>) {
        let Script { containers, build_output, failure, .. } = &self.script;
        let failed = json!({"error": failure, "errorDetail": {"message": failure}});
        let listed = |number| json!({"Id": format!("old{number}"), "Labels": {"ic-gateway.owner": "gone"}});
        let answers = [
            ("/version", 200, vec![json!({"ApiVersion": "1.44"})]),
            ("/info", 200, vec![json!({"NCPU": 64, "MemTotal": 1_u64 << 40})]),
            ("/images/here/json", 200, vec![json!({"Id": "here"})]),
            ("/images/create", 200, vec![failed.clone()]),
            ("/images/", 404, vec![json!({"message": "no such image"})]),
            ("/build", 200, vec![json!({"stream": build_output}), failed]),
            ("/containers/json", 200, vec![(0..*containers).map(listed).collect()]),
            ("-probe", 201, vec![json!({"Id": "probe", "Warnings": []})]),
            ("/containers/probe/json", 200, vec![json!({})]),
            ("/containers/create", 201, vec![json!({"Id": "new", "Warnings": []})]),
            ("/wait", 200, vec![json!({"StatusCode": 0})]),
        ];
        let found = answers.into_iter().find(|(path, ..)| line.contains(path));
        found.map_or((204, Vec::new()), |(_, status, values)| (status, values))
    }
}

async fn read_request(stream: &mut BufReader<UnixStream>) -> io::Result<(String, String)> {
    let mut lines = (&mut *stream).lines();
    let first = lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut body = Vec::new();
    while let Some(header) = lines.next_line().await?.filter(|header| !header.is_empty()) {
        if let Some(length) = header.strip_prefix("content-length: ") {
            body.resize(length.parse().unwrap(), 0);
        }
    }
    stream.read_exact(&mut body).await?;
    Ok((first, String::from_utf8_lossy(&body).into_owned()))
}

pub async fn connected(script: Script) -> (Scene, Arc<MockEngine>, Engine) {
    let scene = Scene::new();
    let mock = MockEngine::start(&scene.engine_socket(), script);
    let engine = Engine::connect(&scene.engine_socket()).await.unwrap();
    (scene, mock, engine)
}

pub fn stalling(stall: Stall) -> Script {
    Script { stall, ..Script::default() }
}

#[track_caller]
pub fn assert_outcome<T>(outcome: Result<T, impl Display>, passes: bool, refusal: &str) {
    let said = outcome.err().map(|error| format!("{error:#}"));
    assert_eq!(said.as_ref().map(|said| said.contains(refusal)), (!passes).then_some(true), "{said:?}");
}
