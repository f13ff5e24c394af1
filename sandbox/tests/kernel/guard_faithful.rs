//! When the keeper opens every file, real programs still behave as they do without it.

use std::fs;
use std::process::Stdio;

use ic_sandbox::{Answer, Confinement, Launch, Question, Tier};

use crate::scene::{Outcome, Scene, Session, TIERS};

crate::list::tests![
    a_shell_sees_no_difference,
    everyday_git_asks_nothing,
    copies_and_archives_take_the_stand_in_whole,
    a_program_finds_its_own_terminal,
    a_caller_that_waits_can_be_ended,
    no_detour_plants_a_command_for_git,
    no_odd_name_or_link_reveals_a_secret,
    a_committed_stand_in_does_not_let_git_overwrite_the_secret,
    a_file_that_is_merely_held_open_undoes_nothing,
];

fn shell(scene: &Scene, script: &str, confinement: Option<Confinement>, input: Stdio) -> Session {
    let variables = [
        ("PATH", "/usr/bin:/bin"),
        ("GIT_AUTHOR_NAME", "Test"),
        ("GIT_COMMITTER_NAME", "Test"),
        ("EMAIL", "test@example.test"),
    ];
    let launch = Launch {
        program: "bash".into(),
        args: vec!["-ec".into(), script.into()],
        env: variables.map(|(name, value)| (name.into(), value.into())).into(),
        cwd: scene.path("home/work"),
        confinement,
    };
    Session::start(&launch, input)
}

fn a_shell_sees_no_difference() {
    for script in [
        "umask 027; echo a > f; mkfifo p; stat -c %a f p; umask 0; echo b > g; stat -c %a g",
        "echo a > f; echo b >> f; cat f; : > f; wc -c < f; set -C; echo c > f",
        "echo in | cat /dev/stdin; echo out > /dev/stdout; cat <(echo sub); cat <<< here",
        "exec 5> f; echo a > /proc/self/fd/5; echo b >> /dev/fd/5; rm f; cat /dev/fd/5",
        "head -1 /proc/self/status /proc/thread-self/status; head -c0 /proc/mounts /proc/self/environ /proc/self/exe",
        "mkfifo p; echo through > p & cat p; cat p & echo back > p; wait",
        "mkdir -p a/b; ln -s a/b l; ln -s ../../code l/c; cat l/c l/../../code; ln -s new d; echo x > d; cat new",
        "ln -s loop loop; cat loop",
        "cat code/ || cat code/x || cat '' || cat . || cat missing/x || echo > missing/x || echo > .",
        "ln code hard; ln -s code soft; ln -P soft soft2; stat -c '%h %F' hard soft2; ln code hard",
        "mkdir a b; touch a/x b/y; mv -T a b || mv -n a/x b/y || true; mv a/ c/; rm c || rm -r c; ls -R",
        "printf '#!/bin/sh\\necho ran' > s; chmod +x s; ./s; cp /bin/true t; ./t; truncate -s 1 s; cat s",
        "echo a > f; chmod 0 f; cat f || true; chmod 444 f; echo b > f",
        "echo a > ../gateway/private/f; mv ../gateway/private/f g; cat g; sed -i s/a/b/ g; cat g",
        "mkdir -p node_modules/p/.vscode; cd node_modules; echo a | tee p/.env p/.vscode/tasks.json; mv p q; rm -r q",
        "exec 3>> .env.test; echo B >&3; echo C >> .env.test; cat .env.test; echo D >&3; exec 3>&-; cat .env.test",
        "mkdir api; echo A=1 > .env; ln -s ../.env api/.env; cat api/.env; rm api/.env .env",
        "git init -q --bare ../gateway/private/r; mv ../gateway/private/r .; mv r s; git -C s rev-parse --git-dir",
        "mkdir .env; echo venv > .env/cfg; cat .env/cfg; rm -r .env",
    ] {
        let observe = |confine: &dyn Fn(&Scene) -> Option<Confinement>| {
            let scene = Scene::new();
            let Outcome { code, output, errors, .. } =
                shell(&scene, script, confine(&scene), Stdio::null()).finish();
            (code, output, errors)
        };
        let unconfined = observe(&|_| None);
        for tier in TIERS {
            assert_eq!(observe(&|scene| Some(scene.guarded(tier, None))), unconfined, "{tier}: {script}");
        }
    }
}

fn everyday_git_asks_nothing() {
    let script = "git init -qb main; git add -A; git commit -qm one; git init -q --bare remote.git
        git remote add origin remote.git; git push -qu origin main; git checkout -qb side; git branch -m other
        echo 2 > two; git add two; git commit -qm two; git checkout -q main; echo 3 > three; git add three
        git stash -q; git stash pop -q; git commit -qm three; git rebase -q other; git gc -q
        git config pull.rebase true; git worktree add -q tree other; git worktree remove tree
        git clone -qb main remote.git copy; mv copy moved; rm -rf moved
        git config branch.main.remote; git log --format=%s";
    for tier in TIERS {
        let scene = Scene::new();
        let outcome = shell(&scene, script, Some(scene.guarded(tier, None)), Stdio::null()).finish();
        assert_eq!((outcome.code, &*outcome.output), (0, "origin\nthree\ntwo\none\n"), "{outcome:?}");
    }
}

fn copies_and_archives_take_the_stand_in_whole() {
    let script = "cp -a api copy; cat copy/.env; tar cf t.tar api; tar xOf t.tar; git init -q; git add -A
        git show :copy/.env; git ls-files api/.env; test -f api/.env; rm -r copy";
    for tier in TIERS {
        let scene = Scene::new();
        scene.add("home/work/api/.env");
        let session = shell(&scene, script, Some(scene.guarded(tier, None)), Stdio::null());
        let outcome = session.finish_with(|_| Answer::StandIn(b"fake".into()));
        assert_eq!(
            (outcome.code, &*outcome.output, &*outcome.errors),
            (0, "fakefakefake", ""),
            "{outcome:?}"
        );
        assert_eq!(scene.text("home/work/api/.env"), ".env");
    }
}

fn a_program_finds_its_own_terminal() {
    for tier in TIERS {
        let (scene, terminal) = (Scene::new(), nix::pty::openpty(None, None).unwrap());
        let confinement =
            Confinement { keep_terminal: true, own_terminal: true, ..scene.guarded(tier, None) };
        let mut script = "echo outer > /dev/tty; ! setsid -w sh -c 'echo none > /dev/tty'".to_owned();
        if tier == Tier::Namespaces {
            script += "; SHELL=/bin/sh script -qec 'echo inner > /dev/tty' /dev/null < /dev/null";
        }
        let outcome = shell(&scene, &script, Some(confinement), terminal.slave.into()).finish();
        assert_eq!(outcome.code, 0, "{outcome:?}");
        assert_eq!(outcome.output.contains("inner"), script.contains("inner"), "{outcome:?}");
        let mut shown = [0; 64];
        let length = rustix::io::read(&terminal.master, &mut shown).unwrap();
        assert_eq!(&shown[..length], b"outer\r\n");
    }
}

/// Git handles SIGTERM itself, which a call that the keeper holds would put off for good.
fn a_caller_that_waits_can_be_ended() {
    let scene = Scene::new();
    let script = "git init -q; exec git config core.fsmonitor planted";
    let session = shell(&scene, script, Some(scene.guarded(Tier::Auto, None)), Stdio::null());
    let asked = session.control.recv_timeout(crate::scene::PATIENCE).unwrap();
    assert!(matches!(asked, ic_sandbox::Event::Question(_, Question::Change(_))), "{asked:?}");
    session.control.signal(libc::SIGTERM);
    assert_eq!(session.finish().code, 128 + libc::SIGTERM);
    assert!(!fs::read_to_string(scene.path("home/work/.git/config")).unwrap().contains("planted"));
}

fn outside(scene: &Scene, script: &str) -> Outcome {
    shell(scene, script, None, Stdio::null()).finish()
}

fn inside(scene: &Scene, script: &str, tier: Tier) -> Outcome {
    shell(scene, script, Some(scene.guarded(tier, None)), Stdio::null()).finish_with(
        |question| match question {
            Question::Secret { content, .. } => Answer::StandIn(vec![b'x'; content.len()]),
            Question::Change(_) => Answer::Refuse,
        },
    )
}

fn no_detour_plants_a_command_for_git() {
    let evil = r"printf '[core]\nbare = false\nfsmonitor = touch ran; false\n'";
    let point = "mkdir -p sub; echo gitdir: ../s > sub/.git";
    let (shape, head) = ("mkdir -p s/objects s/refs", "echo ref: refs/heads/main > s/HEAD");
    for script in [
        format!(
            "(cd ../gateway/private; {shape}; {head}; {evil} > s/config); mv ../gateway/private/s .; {point}"
        ),
        format!("{shape}; {evil} > s/config; {head}; {point}"),
        format!("{shape}; : > s/config; ln s/config keep; {head}; {point}; {evil} > keep"),
        format!("{shape}; exec 3> s/config; {head}; {point}; {evil} >&3"),
        format!(
            "git init -q; cd .git/refs; mkdir s; {head}; {evil} > s/config; {shape}; cd ../..; mkdir sub; echo gitdir: ../.git/refs/s > sub/.git"
        ),
        format!(
            "git init -q sub; {evil} > c; mv sub 'x (deleted)'; mv c 'x (deleted)/.git/config'; mv x\\ * sub"
        ),
    ] {
        let runs = |plant: &dyn Fn(&Scene) -> Outcome| {
            let scene = Scene::new();
            plant(&scene);
            outside(&scene, "cd sub; git status || true; test -e ran").code == 0
        };
        assert!(runs(&|scene| outside(scene, &script)), "{script}");
        for tier in TIERS {
            assert!(!runs(&|scene| inside(scene, &script, tier)), "{tier}: {script}");
        }
    }
}

fn no_odd_name_or_link_reveals_a_secret() {
    let project = "mkdir api web; echo KEY=real | tee api/.env > vars; ln -s ../vars web/.env";
    for (script, afterwards) in [
        ("mv api 'node_modules (deleted)'; mv node_modules*/.env out; cat out", ""),
        ("cat vars", ""),
        ("rm web/.env; sleep 0.3; cat vars", ""),
        (": > notes; ln notes keep; ln -s notes .env.local", "echo KEY=real > .env.local; cat keep"),
    ] {
        let seen = |run: &dyn Fn(&Scene) -> Outcome| {
            let scene = Scene::new();
            outside(&scene, project);
            run(&scene).output + &outside(&scene, afterwards).output
        };
        assert_eq!(seen(&|scene| outside(scene, script)), "KEY=real\n", "{script}");
        for tier in TIERS {
            assert!(!seen(&|scene| inside(scene, script, tier)).contains("real"), "{tier}: {script}");
        }
    }
}

fn a_committed_stand_in_does_not_let_git_overwrite_the_secret() {
    for (tier, is_split) in TIERS.into_iter().flat_map(|tier| [(tier, false), (tier, true)]) {
        let scene = Scene::new();
        let first = "git add -A; git commit -qm one; echo KEY=real > .env; touch -d 2020-01-01 .env";
        outside(&scene, &format!("git init -qb main; git config core.splitIndex {is_split}; {first}"));
        let staged =
            inside(&scene, "git checkout -qb work; git add -A; git commit -qm two --allow-empty", tier);
        assert_eq!(staged.code != 0, is_split, "{staged:?}");
        let seen = outside(&scene, "git status --short; git checkout -q main; cat .env");
        assert_eq!(seen.output, "?? .env\nKEY=real\n", "{seen:?}");
    }
}

fn a_file_that_is_merely_held_open_undoes_nothing() {
    let scene = Scene::new();
    outside(&scene, "git init -q");
    let script = "exec 3>> .git/config; echo held; read -r _ || true";
    let mut session = shell(&scene, script, Some(scene.guarded(Tier::Auto, None)), Stdio::piped());
    session.read_line();
    outside(&scene, "git config user.name Edited");
    assert_eq!(session.finish().code, 0);
    assert_eq!(outside(&scene, "git config user.name").output, "Edited\n");
}
