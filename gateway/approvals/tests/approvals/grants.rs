//! How long grants last, and the file that several gateways share.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;

use ic_approvals::{AnswerError, Client, ClientError, rebind_grants};

use crate::support::{ALWAYS, Gateway, SESSION, is_approved, write};

#[tokio::test]
async fn a_session_grant_stays_in_its_gateway_and_a_lasting_one_is_shared_and_revoked_everywhere() {
    let first = Gateway::start();
    let second = Gateway::in_home(&first.home());
    let (a, b) = (write("/data/a", ""), write("/data/b", ""));
    let (session, always) = (first.settle(&a, SESSION), first.settle(&b, ALWAYS));
    let granted = || [&first, &second].map(|gateway| [&a, &b].map(|request| gateway.queue.granted(request)));
    assert_eq!(granted(), [[session, always], [None, always]]);
    assert_eq!(first.events()[..4], ["opened", "approved", "granted", "spent"]);
    assert_eq!(fs::metadata(first.home().join("grants.json")).unwrap().permissions().mode() & 0o777, 0o600);

    let client = Client::new(&first.home());
    assert_eq!(client.list().await.grants.len(), 2);
    for grant in [session, always] {
        client.revoke(grant.unwrap(), "test").await.unwrap();
        assert!(matches!(client.revoke(grant.unwrap(), "test").await, Err(ClientError::NoSuchGrant(_))));
    }
    assert_eq!(granted(), [[None; 2]; 2]);
    assert_eq!(
        [first.events(), second.events()].concat().iter().filter(|event| *event == "revoked").count(),
        2
    );
}

#[tokio::test]
async fn only_a_lasting_grant_survives_a_restart_and_it_can_be_revoked_with_no_gateway() {
    let home = tempfile::tempdir().unwrap();
    let [once, session, always] = ["/data/a", "/data/b", "/data/c"].map(|path| write(path, ""));
    let gateway = Gateway::in_home(home.path());
    gateway.queue.answer(gateway.ask(&once).id(), ic_approvals::Answer::Approve, "test").unwrap();
    gateway.settle(&session, SESSION);
    let grant = gateway.settle(&always, ALWAYS);
    drop(gateway);

    let gateway = Gateway::in_home(home.path());
    assert!(!is_approved(&mut gateway.ask(&once)));
    assert_eq!([&session, &always].map(|request| gateway.queue.granted(request)), [None, grant]);
    drop(gateway);

    Client::new(home.path()).revoke(grant.unwrap(), "test").await.unwrap();
    assert_eq!(Gateway::in_home(home.path()).queue.granted(&always), None);
    let log = ic_audit::newest_session_log(&home.path().join("sessions")).unwrap().unwrap();
    assert!(fs::read_to_string(log).unwrap().contains(r#""event":"revoked""#));
}

#[tokio::test]
async fn a_grant_settles_the_open_requests_that_it_covers() {
    let gateway = Gateway::start();
    let mut tickets = [("/data/a", "1"), ("/data/a", "1"), ("/data/a", "2"), ("/data/b", "1")]
        .map(|(path, content)| gateway.ask(&write(path, content)));
    gateway.queue.answer(tickets[0].id(), SESSION, "test").unwrap();
    assert_eq!(tickets.each_mut().map(is_approved), [true, true, true, false]);
}

#[tokio::test]
async fn revoking_a_grant_voids_its_unspent_approval_in_any_gateway() {
    let first = Gateway::start();
    let second = Gateway::in_home(&first.home());
    let request = write("/data/a", "");
    for answer in [SESSION, ALWAYS] {
        let grant = second.queue.answer(second.ask(&request).id(), answer, "test").unwrap();
        Client::new(&first.home()).revoke(grant.unwrap(), "test").await.unwrap();
        assert!(!is_approved(&mut second.ask(&request)));
    }
}

#[tokio::test]
async fn gateways_that_grant_at_once_lose_nothing() {
    let home = tempfile::tempdir().unwrap();
    let gateways = [(); 3].map(|()| Gateway::in_home(home.path()));
    let runtime = tokio::runtime::Handle::current();
    std::thread::scope(|scope| {
        for (number, gateway) in gateways.iter().enumerate() {
            let runtime = &runtime;
            scope.spawn(move || {
                let _timers = runtime.enter();
                for n in 0..5 {
                    let id = gateway.ask(&write(&format!("/data/{number}/{n}"), "")).id();
                    // On a loaded machine the wait for the lock may run out, which changes nothing.
                    assert!((0..60).any(|_| gateway.queue.answer(id, ALWAYS, "test").is_ok()));
                }
            });
        }
    });
    let stored: serde_json::Value =
        serde_json::from_slice(&fs::read(home.path().join("grants.json")).unwrap()).unwrap();
    assert_eq!(stored["grants"].as_array().unwrap().len(), 15);
}

#[tokio::test]
async fn a_damaged_or_newer_file_grants_nothing_and_is_left_alone() {
    let gateway = Gateway::start();
    let request = write("/data/a", "");
    let grant = gateway.settle(&request, ALWAYS);
    let path = gateway.home().join("grants.json");
    let good = fs::read_to_string(&path).unwrap();

    fs::write(&path, format!("\u{feff}{}", good.replace('\n', "\r\n"))).unwrap();
    assert_eq!(gateway.queue.granted(&request), grant);

    let newer = good.replace(r#""version": 1"#, r#""version": 2"#);
    for (text, complaint) in [(&good[..good.len() / 2], "repair or delete it"), (&newer, "format version 2")]
    {
        fs::write(&path, text).unwrap();
        assert_eq!(gateway.queue.granted(&request), None);
        let error = gateway.queue.answer(gateway.ask(&request).id(), ALWAYS, "test").unwrap_err();
        assert!(matches!(&error, AnswerError::Grants(_)) && error.to_string().contains(complaint), "{error}");
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[tokio::test]
async fn rebinding_moves_only_the_chosen_grants_to_their_new_launch() {
    let gateway = Gateway::start();
    let launched = |launch: &str| {
        let mut request = write("/data/a", "");
        request.binding.launch = launch.into();
        request
    };
    let rebind = || rebind_grants(&gateway.home(), |launch| (launch == "old").then(|| "new".into())).unwrap();
    rebind();
    assert!(!gateway.home().join("grants.json").exists());

    let [old, other] = ["old", "other"].map(|launch| gateway.settle(&launched(launch), ALWAYS).unwrap());
    rebind();
    let granted = ["old", "new", "other"].map(|launch| gateway.queue.granted(&launched(launch)));
    assert_eq!(granted, [None, Some(old), Some(other)]);
}
