//! The libFuzzer driver, which `conformance/fuzz/run` builds and starts.
#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use ic_fuzz::Target;

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    Target::named(&env::var("FUZZ_TARGET").unwrap_or_default()).expect("FUZZ_TARGET names no target")
});

fn plant_seeds() {
    let Some(corpus) = env::var_os("FUZZ_CORPUS") else { return };
    for (index, seed) in TARGET.seeds.iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{index}")), seed).expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |input: &[u8]| {
    (TARGET.check)(input);
});
