//! What is sent to the engine, how long it may take, and how much of its words is kept.

use ic_docker::{Engine, Recipe};
use ic_testing::{HeldClock, MockEngine, Scene, Script, Stall, around, assert_outcome, connected, stalling};

#[tokio::test(start_paused = true)]
async fn the_first_answer_has_20_seconds() {
    let clock = HeldClock::new();
    for (delay, in_time) in around(20) {
        let (scene, script) = (Scene::new(), stalling(Stall::Head("/version")));
        let socket = scene.engine_socket();
        let mock = MockEngine::start(&socket, script);
        let outcome = clock.delay(delay, Engine::connect(&socket), mock.stalled(), async || mock.release());
        assert_outcome(outcome.await, in_time, "no Docker engine answers");
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_answer_has_120_seconds_to_begin() {
    let clock = HeldClock::new();
    for (delay, in_time) in around(120) {
        for (stall, passes) in [(Stall::Head("/images"), in_time), (Stall::Body("/images"), true)] {
            let (_scene, mock, engine) = connected(stalling(stall)).await;
            let outcome =
                clock.delay(delay, engine.find_image("here"), mock.stalled(), async || mock.release());
            assert_outcome(outcome.await, passes, "cannot look for the image: Timeout");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_images_name_has_512_bytes() {
    let _clock = HeldClock::new();
    let (_scene, mock, engine) = connected(Script::default()).await;
    for (bytes, passes) in [(512, true), (513, false)] {
        let name = "x".repeat(bytes);
        assert_outcome(engine.find_image(&name).await, passes, "is not an image's name");
        assert_eq!(mock.received(&name).len(), usize::from(passes));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sweep_removes_64_containers() {
    let _clock = HeldClock::new();
    for containers in [64, 65] {
        let (_scene, mock, engine) = connected(Script { containers, ..Script::default() }).await;
        assert_eq!(engine.sweep(|_, _| true).await.unwrap(), 64);
        assert_eq!(mock.received("DELETE ").len(), 64);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_build_is_quoted_in_15_lines_of_1000_characters() {
    let _clock = HeldClock::new();
    for (lines, characters) in [(15, 1000), (16, 1001)] {
        let line = |number: usize, width: usize| format!("{number:é<width$}");
        let build_output = (0..lines).map(|number| line(number, characters) + "\n").collect();
        let script = Script { build_output, failure: line(99, characters), ..Script::default() };
        let (_scene, _mock, engine) = connected(script).await;
        let recipe = Recipe { repository: "made".into(), ..Recipe::default() };
        let said = engine.find_or_build(&recipe, &[]).await.unwrap_err().to_string();
        let quoted: Vec<_> = said.split_once("cannot be built: ").unwrap().1.split("\n  ").collect();
        let expected: Vec<_> = [99].into_iter().chain(lines - 15..lines).map(|it| line(it, 1000)).collect();
        assert_eq!(quoted, expected);
    }
}
