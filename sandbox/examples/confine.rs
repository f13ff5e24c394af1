//! Runs a command under a keeper and prints its events: `confine CONFINEMENT_JSON PROGRAM [ARG...]`.
//!
//! The JSON holds the fields of `Confinement` that differ from the default, or is `null`.

use std::error::Error;
use std::process::{Stdio, exit};
use std::time::Duration;

use ic_sandbox::{Confinement, Event, Launch};

fn main() -> Result<(), Box<dyn Error>> {
    ic_sandbox::run_if_keeper();
    let mut args = std::env::args().skip(1);
    let (Some(json), Some(program)) = (args.next(), args.next()) else {
        println!("{:#?}", ic_sandbox::probe());
        return Ok(());
    };
    let launch = Launch {
        program: program.into(),
        args: args.map(Into::into).collect(),
        env: std::env::vars_os().collect(),
        cwd: std::env::current_dir()?,
        confinement: serde_json::from_str::<Option<Confinement>>(&json)?,
    };
    let (mut keeper, control) = launch.spawn(Stdio::inherit(), Stdio::inherit(), Stdio::inherit())?;
    loop {
        match control.recv_timeout(Duration::MAX)? {
            Event::Ended => exit(keeper.wait()?.code().unwrap_or(1)),
            event => eprintln!("{event:?}"),
        }
    }
}
