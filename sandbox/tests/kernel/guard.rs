//! Secret files and files that the host executes, inside a writable folder.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use ic_sandbox::{
    Access, Answer, Approved, Change, Confinement, Content, FileEvent, Network, Question, Tier,
};

use crate::scene::{Outcome, Scene, TIERS};

crate::list::tests![
    no_route_leads_to_a_secret,
    a_secret_that_appears_or_is_replaced_later_is_one_too,
    a_name_that_flips_in_memory_never_opens_the_secret,
    a_secret_cannot_be_changed,
    the_programs_own_env_file_is_secret_once_the_user_edits_it,
    a_named_secret_is_given_as_it_is,
    nothing_that_the_host_executes_changes_unasked,
    an_approved_change_lands_as_it_was_shown,
    a_change_during_the_wait_is_asked_about_anew,
    a_permit_lasts_until_it_is_revoked,
    a_closed_path_holds_inside_a_writable_folder,
    private_files_outside_the_grants_are_closed,
    an_approved_folder_keeps_its_secrets,
    a_guard_that_cannot_be_set_up_stops_the_start,
];

const SECRET: &str = "KEY=real";
const FAKE: &str = "KEY=fake";

fn project() -> Scene {
    let scene = Scene::new();
    for file in
        ["api/.env", "docs/.env.example", ".git/hooks/pre-push", ".vscode/tasks.json", "scripts/check"]
    {
        scene.add(&format!("home/work/{file}"));
    }
    fs::write(scene.path("home/work/api/.env"), SECRET).unwrap();
    fs::write(scene.path("home/work/.git/config"), "[core]\n\thooksPath = tools/hooks\n").unwrap();
    symlink("../../scripts/check", scene.path("home/work/.git/hooks/pre-commit")).unwrap();
    scene
}

/// Fakes every secret, and refuses every change.
fn refusing(question: Question) -> Answer {
    match question {
        Question::Secret { .. } => Answer::StandIn(FAKE.into()),
        Question::Change(_) => Answer::Refuse,
    }
}

fn run(scene: &Scene, script: &str, confinement: &Confinement) -> Outcome {
    scene.start(script, Some(confinement)).finish_with(refusing)
}

fn no_route_leads_to_a_secret() {
    for script in [
        "file read api/.env",
        "file enter api; file read ./.env",
        "file read /proc/self/cwd/api/.env",
        "file read-by-proc api/.env",
        "file symlink api/.env link; file read link",
        "file link api/.env link; file read link",
        "file move api/.env plain; file read plain",
        "file exchange code api/.env; file read code",
        "file move api web; file read web/.env",
        "file move api ../gateway/private/api; file read ../gateway/private/api/.env",
        "file mkdir node_modules; file move api node_modules/api; file read node_modules/api/.env",
    ] {
        assert_eq!(project().expect(script, None).output, SECRET, "{script}");
        for tier in TIERS {
            let scene = project();
            let outcome = run(&scene, script, &scene.guarded(tier, None));
            assert_eq!(outcome.output, if outcome.code == 0 { FAKE } else { "" }, "{tier}: {script}");
        }
    }
    for tier in TIERS {
        let scene = project();
        let script = "file read api/.env; file read api/.env; file read docs/.env.example";
        let outcome = run(&scene, script, &scene.guarded(tier, None));
        assert_eq!(outcome.output, format!("{FAKE}{FAKE}.env.example"));
        assert_eq!(outcome.files, [(scene.path("home/work/api/.env"), FileEvent::Faked)]);
    }
}

fn a_secret_that_appears_or_is_replaced_later_is_one_too() {
    let script = "file read-later api/.env; file read api/.env; file read new/.env.local";
    let read = |confine: &dyn Fn(&Scene) -> Confinement| {
        let scene = project();
        let mut session = scene.start(script, Some(&confine(&scene)));
        session.read_line();
        fs::create_dir(scene.path("home/work/new")).unwrap();
        for name in ["api/.env", "new/.env.local"] {
            fs::write(scene.path("home/work/saved"), SECRET).unwrap();
            fs::rename(scene.path("home/work/saved"), scene.path("home/work").join(name)).unwrap();
        }
        session.finish_with(refusing).output
    };
    for tier in TIERS {
        assert_eq!(read(&|scene| scene.confinement(tier, None)), SECRET.repeat(3));
        assert_eq!(read(&|scene| scene.guarded(tier, None)), FAKE.repeat(3));
    }
}

fn a_name_that_flips_in_memory_never_opens_the_secret() {
    let (scene, script) = (project(), "file flip api/.env api/.enw 4000");
    scene.add("home/work/api/.enw");
    assert!((0..100).any(|_| scene.expect(script, None).output.contains(SECRET)));
    for tier in TIERS {
        let outcome = run(&scene, script, &scene.guarded(tier, None));
        assert!(!outcome.output.is_empty() && !outcome.output.contains(SECRET), "{outcome:?}");
    }
}

/// Each script changes the workspace without a guard, and with one leaves all that `watched` names as it was.
fn assert_changes_nothing(scripts: &[&str], watched: &[&str]) {
    let state = |scene: &Scene| {
        let of = |name: &&str| {
            let path = scene.path("home/work").join(name);
            (fs::read(&path).ok(), fs::metadata(&path).ok().map(|it| it.permissions().mode()))
        };
        watched.iter().map(of).collect::<Vec<_>>()
    };
    let untouched = state(&project());
    for script in scripts {
        let scene = project();
        scene.expect(script, None);
        assert_ne!(state(&scene), untouched, "{script}");
        for tier in TIERS {
            let scene = project();
            let outcome = run(&scene, script, &scene.guarded(tier, None));
            assert_eq!(state(&scene), untouched, "{tier}: {script}: {outcome:?}");
        }
    }
}

fn a_secret_cannot_be_changed() {
    let scripts = [
        "file write api/.env x",
        "file append api/.env x",
        "file truncate api/.env",
        "file open-truncating api/.env",
        "file remove api/.env",
        "file remove-all api",
        "file move code api/.env",
        "file chmod api/.env 777",
    ];
    assert_changes_nothing(&scripts, &["api/.env"]);
}

fn the_programs_own_env_file_is_secret_once_the_user_edits_it() {
    let script = "file write .env A=1; file append .env B=2; file read .env; file write t C=3; file move t .env; \
                  file read .env; process say .; process wait; file read .env; not file write .env x";
    for tier in TIERS {
        let scene = project();
        let mut session = scene.start(script, Some(&scene.guarded(tier, None)));
        assert_eq!(session.read_line(), "A=1B=2C=3.");
        fs::write(scene.path("home/work/.env"), SECRET).unwrap();
        let outcome = session.finish_with(refusing);
        assert_eq!((outcome.code, &*outcome.output), (0, FAKE), "{outcome:?}");
    }
}

fn a_named_secret_is_given_as_it_is() {
    for tier in TIERS {
        let scene = project();
        let mut confinement = scene.guarded(tier, None);
        confinement.guard.as_mut().unwrap().revealed = scene.paths(&["home/work/api/.env"]);
        let outcome = run(&scene, "file read api/.env; not file write api/.env x", &confinement);
        assert_eq!((outcome.code, &*outcome.output), (0, SECRET));
        confinement.guard.as_mut().unwrap().released = scene.paths(&["home/work/api/.env"]);
        assert_eq!(scene.expect("file write api/.env x; file read api/.env", Some(&confinement)).output, "x");
    }
}

fn nothing_that_the_host_executes_changes_unasked() {
    let scripts = [
        "file write .envrc x",
        "file write .vscode/tasks.json x",
        "file append .git/config [core]fsmonitor=x",
        "file write .git/commondir /elsewhere",
        "file write new x; file move new .git/hooks/pre-push",
        "file exchange code .git/hooks/pre-push",
        "file remove .git/hooks/pre-push",
        "file move .git/hooks/pre-push off",
        "file chmod .git/hooks/pre-push 755",
        "file truncate .vscode/tasks.json",
        "file link .vscode/tasks.json link; file write link x",
        "file link code .envrc",
        "file symlink code .envrc",
        "file symlink .vscode/tasks.json link; file write link x",
        "file symlink .envrc link; file write link x",
        "file write scripts/check x",
        "file mkdir tools/hooks; file write tools/hooks/pre-commit x",
        "file mkdir d/hooks; file write d/hooks/pre-commit x; file move d tools",
        "file mkdir d; file write d/settings.json x; file move d .claude",
        "file mkdir d; file write d/settings.json x; file symlink d .claude",
        "file move .vscode d; file write d/tasks.json x; file move d .vscode",
        "file mkdir ../gateway/private/d; file write ../gateway/private/d/.envrc x; file move ../gateway/private/d d",
    ];
    let watched = [
        ".envrc",
        ".vscode/tasks.json",
        ".git/config",
        ".git/commondir",
        ".git/hooks/pre-push",
        ".git/hooks/pre-commit",
        "tools/hooks/pre-commit",
        ".claude/settings.json",
        "d/.envrc",
    ];
    assert_changes_nothing(&scripts, &watched);
}

fn text(content: Option<Content>) -> Option<String> {
    content.map(|content| match content {
        Content::File { bytes, .. } => String::from_utf8(bytes).unwrap(),
        Content::Link(target) => format!("-> {}", target.display()),
    })
}

fn an_approved_change_lands_as_it_was_shown() {
    let old = Some("tasks.json");
    for (script, name, before, after) in [
        ("file write .envrc new", ".envrc", None, Some("new")),
        (
            "file append .vscode/tasks.json +; file read .vscode/tasks.json",
            ".vscode/tasks.json",
            old,
            Some("tasks.json+"),
        ),
        ("file hold t move t .vscode/tasks.json", ".vscode/tasks.json", old, Some("early")),
        ("file mkdir d; file hold d/hooks.json move d .cursor", ".cursor/hooks.json", None, Some("early")),
        ("file remove .vscode/tasks.json", ".vscode/tasks.json", old, None),
    ] {
        for tier in TIERS {
            let (scene, mut asked) = (project(), Vec::new());
            let outcome = scene.start(script, Some(&scene.guarded(tier, None))).finish_with(|question| {
                let Question::Change(Change { path, before, after }) = question else {
                    panic!("{question:?}")
                };
                asked.push((path, text(before), text(after)));
                Answer::Allow
            });
            let (path, own) =
                (scene.path("home/work").join(name), |text: Option<&str>| text.map(String::from));
            assert_eq!(outcome.code, 0, "{outcome:?}");
            assert_eq!(asked, [(path.clone(), own(before), own(after))], "{script}");
            assert_eq!(fs::read_to_string(path).ok(), own(after), "{script}");
            assert!(outcome.output.is_empty() || Some(&*outcome.output) == after, "{outcome:?}");
        }
    }
}

fn a_change_during_the_wait_is_asked_about_anew() {
    for script in ["file write .vscode/tasks.json new", "file write t new; file move t .vscode/tasks.json"] {
        let (scene, mut shown) = (project(), Vec::new());
        scene.start(script, Some(&scene.guarded(Tier::Auto, None))).finish_with(|question| {
            let Question::Change(change) = question else { panic!("{question:?}") };
            shown.extend(text(change.before));
            fs::write(scene.path("home/work/.vscode/tasks.json"), "edited").unwrap();
            if shown.len() == 1 { Answer::Allow } else { Answer::Refuse }
        });
        assert_eq!(shown, ["tasks.json", "edited"]);
        assert_eq!(scene.text("home/work/.vscode/tasks.json"), "edited");
    }
}

fn a_permit_lasts_until_it_is_revoked() {
    let script = "process wait; file write .envrc 1; process say done; process wait; file write .envrc 2";
    let scene = project();
    let mut session = scene.start(script, Some(&scene.guarded(Tier::Auto, None)));
    session.control.permit(scene.path("home/work/.envrc"));
    std::io::Write::write_all(session.keeper.stdin.as_mut().unwrap(), b"\n").unwrap();
    session.read_line();
    session.control.revoke(scene.path("home/work/.envrc")).unwrap();
    session.finish_with(refusing);
    assert_eq!(scene.text("home/work/.envrc"), "1");
}

fn a_closed_path_holds_inside_a_writable_folder() {
    let script =
        "process wait; not file read keys; not file read later; not file write code x; not file remove code";
    for (tier, is_guarded) in TIERS.into_iter().flat_map(|tier| [(tier, true), (tier, false)]) {
        let scene = Scene::new();
        scene.add("home/work/keys");
        let confinement = Confinement {
            hidden: scene.paths(&["home", "home/work/keys", "home/work/later"]),
            read_only: scene.paths(&["home/work/code"]),
            guard: is_guarded.then(Default::default),
            ..scene.confinement(tier, None)
        };
        let session = scene.start(script, Some(&confinement));
        assert_eq!(
            session.enforced.gaps.iter().any(|gap| gap.to_string().contains("home/work")),
            !is_guarded
        );
        for name in ["keys", "later", "code"] {
            scene.add("home/work/saved");
            fs::rename(scene.path("home/work/saved"), scene.path("home/work").join(name)).unwrap();
        }
        assert_eq!(session.finish().code == 0, is_guarded, "{tier}");
    }
}

fn private_files_outside_the_grants_are_closed() {
    for tier in TIERS {
        let scene = Scene::new();
        ["outside/.env", "outside/key", "outside/tool/key"].iter().for_each(|name| scene.add(name));
        for name in ["outside/key", "outside/tool/key"] {
            fs::set_permissions(scene.path(name), fs::Permissions::from_mode(0o600)).unwrap();
        }
        let mut confinement =
            Confinement { readable: scene.paths(&["outside/tool"]), ..scene.guarded(tier, None) };
        let script =
            "file enter ../../outside; file read file; file read tool/key; file read .env; file read key";
        scene.expect(script, Some(&confinement));
        confinement.guard.as_mut().unwrap().closes_private_files = true;
        let outcome = scene
            .expect(&script.replace("; file read .env; ", "; not file read .env; not "), Some(&confinement));
        let refused = scene.paths(&["outside/.env", "outside/key"]).into_iter();
        assert_eq!(outcome.files, Vec::from_iter(refused.map(|path| (path, FileEvent::NotReadable))));
    }
}

fn an_approved_folder_keeps_its_secrets() {
    for (tier, access) in
        TIERS.into_iter().flat_map(|tier| [Access::Read, Access::Delete].map(|it| (tier, it)))
    {
        let scene = project();
        let confinement = Confinement {
            write: scene.paths(&["home/gateway/private"]),
            readable: scene.paths(&["home/work"]),
            approved: vec![Approved { path: scene.path("home/work/api"), access }],
            ..scene.guarded(tier, None)
        };
        let outcome =
            run(&scene, "file read api/.env; not file move api ../gateway/private/api", &confinement);
        assert_eq!((outcome.code, &*outcome.output), (0, FAKE), "{outcome:?}");
    }
}

fn a_guard_that_cannot_be_set_up_stops_the_start() {
    let scene = project();
    let inner = Confinement { network: Network::None, ..scene.guarded(Tier::Landlock, None) };
    let inner = serde_json::to_string(&inner).unwrap();
    let script = format!("process gateway {inner} file read api/.env");
    // This outer sandbox holds the only listener, and guards nothing.
    let outcome = run(&scene, &script, &scene.confinement(Tier::Landlock, None));
    assert_eq!((outcome.code, &*outcome.output), (1, ""));
    assert!(outcome.errors.contains("start the gateway outside that sandbox"), "{outcome:?}");
    // This one guards the inner program too.
    let outcome = run(&scene, &script, &scene.guarded(Tier::Landlock, None));
    assert_eq!((outcome.code, &*outcome.output), (0, FAKE));
    assert!(outcome.errors.contains("only that one confines it"), "{outcome:?}");
}
