//! The limits on containers in `docs/limits.md`, each tried on both sides against a mock engine.

mod engine;
mod life;
mod mock_engine;
mod servers;

use std::fmt::Display;
use std::sync::Arc;

use ic_docker::Engine;
use mock_engine::{MockEngine, Script, Stall};

use crate::confine::testing::{HeldClock, Scene, around};

async fn connected(script: Script) -> (Scene, Arc<MockEngine>, Engine) {
    let scene = Scene::new();
    let mock = MockEngine::start(&scene.engine_socket(), script);
    let engine = Engine::connect(&scene.engine_socket()).await.unwrap();
    (scene, mock, engine)
}

fn stalling(stall: Stall) -> Script {
    Script { stall, ..Script::default() }
}

#[track_caller]
fn assert_outcome<T>(outcome: Result<T, impl Display>, passes: bool, refusal: &str) {
    let said = outcome.err().map(|error| format!("{error:#}"));
    assert_eq!(said.as_ref().map(|said| said.contains(refusal)), (!passes).then_some(true), "{said:?}");
}
