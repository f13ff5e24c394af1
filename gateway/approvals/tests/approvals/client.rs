//! The sockets, the client that merges them, and the desktop notification.

use std::fs::{self, Permissions};
use std::io::{BufRead as _, BufReader, Write as _};
use std::os::unix::fs::PermissionsExt as _;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ic_approvals::{Answer, Client, ClientError, Overview};

use crate::support::{DENY, Gateway, call, is_approved, write};

fn sockets(home: &Path) -> Vec<PathBuf> {
    fs::read_dir(home.join("run")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let keep_trying = async {
        loop {
            if let Some(found) = attempt().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), keep_trying).await.unwrap()
}

async fn watch_until(client: &Client, done: impl Fn(&Overview) -> bool) -> Overview {
    eventually(async || Some(client.refresh(true).await).filter(&done)).await
}

#[tokio::test]
async fn one_client_answers_for_all_gateways_even_in_a_home_too_deep_for_a_socket_address() {
    let scratch = tempfile::tempdir().unwrap();
    let home = scratch.path().join("deep".repeat(40));
    let gateways = [(); 2].map(|()| Gateway::in_home(&home));
    let arguments = "{\n  \"amount\": 1.50e0\n}";
    let mut tickets = gateways.each_ref().map(|gateway| gateway.ask(&call("pay", arguments, &[])));

    let client = Client::new(&home);
    let overview = watch_until(&client, |overview| overview.waiting.len() == 2).await;
    assert!(overview.waiting[0].pending.request.arguments.get().contains("1.50e0"));
    let typed = tickets[1].id().to_string().to_uppercase().parse().unwrap();
    let shown = Client::new(&home).find(typed).await.unwrap();
    client.answer(&shown, Answer::Approve, "test").await.unwrap();
    assert_eq!(tickets.each_mut().map(is_approved), [false, true]);
    assert!(matches!(client.answer(&shown, Answer::Approve, "test").await, Err(ClientError::Refused(_))));

    drop((tickets, gateways));
    assert_eq!(sockets(&home), [] as [PathBuf; 0]);
}

#[tokio::test]
async fn an_answer_for_other_content_is_refused() {
    let gateway = Gateway::start();
    let mut tickets = ["/data/a", "/data/b"].map(|path| gateway.ask(&write(path, "")));
    let client = Client::new(&gateway.home());
    let genuine = client.find(tickets[0].id()).await.unwrap();
    let mut forged = genuine.clone();
    let relabelled = serde_json::to_string(&genuine.pending).unwrap();
    let relabelled = relabelled.replace(&tickets[0].id().to_string(), &tickets[1].id().to_string());
    forged.pending = Arc::new(serde_json::from_str(&relabelled).unwrap());

    assert!(client.answer(&forged, Answer::Approve, "test").await.is_err());
    client.answer(&genuine, Answer::Approve, "test").await.unwrap();
    assert_eq!(tickets.each_mut().map(is_approved), [true, false]);
}

#[tokio::test]
async fn the_folder_and_the_socket_are_private() {
    let home = tempfile::tempdir().unwrap();
    let run = home.path().join("run");
    fs::create_dir(&run).unwrap();
    fs::set_permissions(&run, Permissions::from_mode(0o777)).unwrap();
    let _gateway = Gateway::in_home(home.path());
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&run), mode(&sockets(home.path())[0])), (0o700, 0o600));
}

#[tokio::test]
async fn a_stalled_gateway_is_reported_a_dead_one_is_swept_and_the_rest_work() {
    let gateway = Gateway::start();
    let (stalled, dead) =
        (gateway.home().join("run/00000000.approvals"), gateway.home().join("run/00000001.approvals"));
    let _never_accepts = UnixListener::bind(&stalled).unwrap();
    drop(UnixListener::bind(&dead).unwrap());
    let mut ticket = gateway.ask(&write("/data/a", ""));

    let client = Client::new(&gateway.home());
    client.answer(&client.find(ticket.id()).await.unwrap(), Answer::Approve, "test").await.unwrap();
    assert!(is_approved(&mut ticket));
    let problems = Client::new(&gateway.home()).list().await.problems;
    assert!(problems.contains(&"gateway 00000000: a gateway does not reply".to_owned()), "{problems:?}");
    watch_until(&client, |overview| overview.gateways.len() == 1 && !dead.exists()).await;
    assert!(stalled.exists());
}

#[tokio::test]
async fn junk_and_silence_on_the_socket_harm_nothing() {
    let gateway = Gateway::start();
    let ticket = gateway.ask(&write("/data/a", ""));
    let socket = sockets(&gateway.home()).remove(0);
    let _silent = UnixStream::connect(&socket).unwrap();
    for junk in [b"\xff\n".to_vec(), b"{\"v2\":{}}\n".to_vec(), vec![b' '; 64 << 10]] {
        let mut stream = UnixStream::connect(&socket).unwrap();
        let reply = tokio::task::spawn_blocking(move || {
            stream.write_all(&junk).unwrap();
            BufReader::new(stream).lines().next().unwrap().unwrap()
        });
        assert!(reply.await.unwrap().contains("cannot read this command"));
    }
    let client = Client::new(&gateway.home());
    client.answer(&client.find(ticket.id()).await.unwrap(), DENY, "test").await.unwrap();
}

#[tokio::test]
async fn the_desktop_hears_once_of_a_flood_and_not_while_somebody_watches() {
    let scratch = tempfile::tempdir().unwrap();
    let start = |name: &str| {
        let program = scratch.path().join(name);
        fs::write(&program, "#!/bin/sh\necho \"$@\" >> \"$0.calls\"\n").unwrap();
        fs::set_permissions(&program, Permissions::from_mode(0o700)).unwrap();
        Gateway::with(|options| options.notifier = Some(program))
    };
    let calls =
        |name: &str| fs::read_to_string(scratch.path().join(format!("{name}.calls"))).unwrap_or_default();
    let (watched, alone) = (start("watched"), start("alone"));
    watch_until(&Client::new(&watched.home()), |overview| overview.gateways.len() == 1).await;

    tokio::time::pause();
    for gateway in [&watched, &alone] {
        (0..20).for_each(|n| drop(gateway.ask(&write(&format!("/<b>{n}</b>"), ""))));
    }
    tokio::time::resume();
    let heard = eventually(async || Some(calls("alone")).filter(|calls| calls.ends_with('\n'))).await;
    assert_eq!(
        heard,
        "--app-name=ic-gateway An agent is waiting for your approval Run: ic-gateway approvals\n"
    );
    assert_eq!(calls("watched"), "");
}
