//! The question whether to load a config file that has changed.

use ic_approvals::{Answer, AnswerError, Kind, Preview, Request, view};

use crate::support::{ALWAYS, Gateway, SESSION, is_approved};

fn changed_policy(kind: Kind) -> Request {
    Request {
        server: "ic-gateway".into(),
        method: "trust".into(),
        preview: Some(Preview::of_change("/project/policy.yaml", Some(b"old\n"), Some(b"new\n"))),
        ..Request::new(kind)
    }
}

#[tokio::test]
async fn it_names_the_file_and_shows_the_change() {
    let gateway = Gateway::start();
    let pending = gateway.ask(&changed_policy(Kind::Trust)).pending().clone();
    assert_eq!(view::title(&pending.request), "ic-gateway / trust a changed config file");
    assert_eq!(view::subject(&pending.request), "/project/policy.yaml");
    assert!(view::details(&pending).iter().any(|line| line.to_string() == "  + new"));
    assert_eq!(gateway.lines()[0]["requestKind"], "trust");
}

#[tokio::test]
async fn it_is_approved_one_change_at_a_time_and_never_by_a_grant() {
    let gateway = Gateway::start();
    let (as_call, request) = (changed_policy(Kind::Call), changed_policy(Kind::Trust));
    let grant = gateway.settle(&as_call, ALWAYS);
    assert!(grant.is_some());
    assert_eq!([&as_call, &request].map(|request| gateway.queue.granted(request)), [grant, None]);

    let mut ticket = gateway.ask(&request);
    for answer in [SESSION, ALWAYS] {
        assert!(matches!(
            gateway.queue.answer(ticket.id(), answer, "test"),
            Err(AnswerError::NoSuchScope(_))
        ));
    }
    gateway.queue.answer(ticket.id(), Answer::Approve, "test").unwrap();
    assert!(is_approved(&mut ticket));
}
