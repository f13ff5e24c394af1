//! Which path rule wins, and what happens to paths that are missing or redirected.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use ic_sandbox::{Confinement, Limits, Tier};

use crate::scene::{Outcome, Scene, TIERS, variants};

crate::list::tests![
    ordinary_work_succeeds_inside_grants,
    the_most_specific_path_wins,
    restrictions_in_a_writable_folder_hold_or_are_reported,
    missing_paths_neither_stop_a_start_nor_get_created,
    a_planted_link_cannot_redirect_a_grant,
    the_users_own_link_leads_to_a_grant,
    a_hidden_file_stays_hidden_when_it_appears_or_is_replaced,
    a_relative_working_folder_is_confined_too,
    limits_apply,
];

fn reports(outcome: &Outcome, phrase: &str, name: &str) -> bool {
    outcome
        .enforced
        .gaps
        .iter()
        .map(ToString::to_string)
        .any(|gap| gap.contains(phrase) && gap.contains(name))
}

fn ordinary_work_succeeds_inside_grants() {
    for (tier, cap) in variants() {
        let scene = Scene::new();
        let script = "file mkdir a/b; file write a/b/one text; file move a/b/one two; file chmod two 640; \
            file fchmod two 600; file chmod-by-proc two 750; file chown two; file xattr two; file backdate two; \
            file move two ../gateway/private/three; file truncate code; file remove-all a; file list .; \
            file write /dev/null x; file read ../../outside/file; process signal-own-children";
        assert_eq!(scene.expect(script, Some(&scene.confinement(tier, cap))).output, "file");
        let moved = fs::metadata(scene.path("home/gateway/private/three")).unwrap();
        assert_eq!((moved.mode() & 0o777, moved.mtime(), moved.len()), (0o750, 1000, 4));
        assert_eq!(scene.text("home/work/code"), "");
    }
}

fn the_most_specific_path_wins() {
    let refused = [
        "read ../tools/keys/key",
        "write ../tools/tool x",
        "read ../tie/file",
        "read ../secret",
        "write ../frozen/file x",
    ];
    for tier in TIERS {
        let scene = Scene::new();
        for name in ["tools/tool", "tools/keys/key", "tools/keys/public", "tie/file", "frozen/file", "single"]
        {
            scene.add(&format!("home/{name}"));
        }
        let mut confinement = scene.confinement(tier, None);
        confinement.write.extend(scene.paths(&["home/tie", "home/frozen", "home/single"]));
        confinement.hidden.extend(scene.paths(&["home/tools/keys", "home/tie"]));
        confinement.readable = scene.paths(&["home/tools", "home/tools/keys/public", "home/work/code"]);
        confinement.read_only = scene.paths(&["home/secret", "home/frozen"]);
        let allowed = "file read ../tools/tool; file read ../tools/keys/public; file read ../frozen/file; \
            file write code x; file write ../single x; file write ../gateway/private/cache x";
        assert_eq!(scene.expect(allowed, Some(&confinement)).output, "toolpublicfile");
        for step in refused {
            scene.expect(&format!("not file {step}"), Some(&confinement));
        }
        scene.expect(&refused.map(|step| format!("file {step}")).join(";"), None);
    }
}

fn restrictions_in_a_writable_folder_hold_or_are_reported() {
    let attempts = [
        "read .env",
        "read deep/keys/key",
        "write .git/hooks/hook x",
        "chmod .git/hooks/hook 777",
        "move .git/hooks/hook ../gateway/private/hook",
        "move .env ../gateway/private/env",
        "move deep ../gateway/private/deep",
        "move .git other",
    ];
    for (tier, cap) in variants() {
        let scene = Scene::new();
        for name in [".env", "deep/keys/key", ".git/hooks/hook"] {
            scene.add(&format!("home/work/{name}"));
        }
        let mut confinement = scene.confinement(tier, cap);
        confinement.hidden.extend(scene.paths(&["home/work/.env", "home/work/deep/keys"]));
        confinement.read_only = scene.paths(&["home/work/.git/hooks"]);
        let outcome = scene.expect(
            "file write new x; file move new .git/index; file read .git/hooks/hook",
            Some(&confinement),
        );
        assert_eq!(reports(&outcome, "cannot be hidden", ".env"), tier == Tier::Landlock);
        assert_eq!(reports(&outcome, "cannot be kept read-only", "hooks"), tier == Tier::Landlock);
        if tier == Tier::Namespaces {
            scene.expect(&attempts.map(|step| format!("not file {step}")).join(";"), Some(&confinement));
            scene.expect(&attempts.map(|step| format!("file {step}")).join(";"), None);
        }
    }
}

fn missing_paths_neither_stop_a_start_nor_get_created() {
    for tier in TIERS {
        let scene = Scene::new();
        let before = scene.snapshot(&[]);
        let mut confinement = scene.confinement(tier, None);
        confinement.write.extend(scene.paths(&["home/no/such", "outside/file/not-a-folder"]));
        confinement.hidden.extend(scene.paths(&["home/work/.env", "outside/none", "home/secret/beneath"]));
        confinement.read_only = scene.paths(&["home/work/.git/hooks"]);
        confinement.readable = scene.paths(&["home/nothing"]);
        confinement.unix_sockets = scene.paths(&["home/agent"]);
        let outcome = scene.expect("file read code; file read ../../outside/file", Some(&confinement));
        assert!(reports(&outcome, "writable folder", ".env"), "{outcome:?}");
        assert_eq!(scene.snapshot(&[]), before);
    }
}

fn a_planted_link_cannot_redirect_a_grant() {
    for tier in TIERS {
        let scene = Scene::new();
        let mut confinement = scene.confinement(tier, None);
        confinement.write.extend(scene.paths(&["home/work/build", "outside/shared/out"]));
        confinement.readable = scene.paths(&["home/work/vendor/secret"]);
        confinement.written_by_others = scene.paths(&["outside/shared"]);
        scene.expect("file symlink ../../outside build; file symlink .. vendor", Some(&confinement));
        fs::create_dir(scene.path("outside/shared")).unwrap();
        symlink("..", scene.path("outside/shared/out")).unwrap();

        let outcome =
            scene.expect("not file write build/file x; not file read vendor/secret", Some(&confinement));
        assert!(["build", "vendor", "shared/out"].iter().all(|name| reports(&outcome, "not granted", name)));
        scene.expect("file write build/file x; file read vendor/secret", None);
    }
}

fn the_users_own_link_leads_to_a_grant() {
    for tier in TIERS {
        let scene = Scene::new();
        symlink("../outside", scene.path("home/data")).unwrap();
        let mut confinement = scene.confinement(tier, None);
        confinement.write.push(scene.path("home/data"));
        scene.expect("file write ../data/file changed", Some(&confinement));
        assert_eq!(scene.text("outside/file"), "changed");
    }
}

fn a_hidden_file_stays_hidden_when_it_appears_or_is_replaced() {
    for tier in TIERS {
        let scene = Scene::new();
        let mut confinement = scene.confinement(tier, None);
        confinement.hidden.extend(scene.paths(&["outside/file", "outside/later"]));
        let script = "process wait; not file read ../../outside/file; not file read ../../outside/later";
        let session = scene.start(script, Some(&confinement));
        scene.add("outside/new");
        fs::rename(scene.path("outside/new"), scene.path("outside/file")).unwrap();
        scene.add("outside/later");
        assert_eq!(session.finish().code, 0, "{tier}");
        scene.expect("file read ../../outside/file; file read ../../outside/later", None);
    }
}

fn a_relative_working_folder_is_confined_too() {
    let scene = Scene::new();
    std::env::set_current_dir(scene.path("home/work")).unwrap();
    let mut confinement = scene.confinement(Tier::Namespaces, None);
    confinement.hidden.push(scene.path("home/work/code"));
    let launch =
        crate::scene::launch("not file read code; file write new x", ".".as_ref(), Some(confinement));
    assert_eq!(crate::scene::Session::start(&launch, std::process::Stdio::null()).finish().code, 0);
    assert_eq!(scene.text("home/work/new"), "x");
}

fn limits_apply() {
    let scene = Scene::new();
    for tier in TIERS {
        let usual = scene.confinement(tier, None);
        scene.expect("process open-many 100", Some(&usual));
        let limits = Limits { open_files: Some(50), ..Limits::default() };
        scene.expect("not process open-many 100", Some(&Confinement { limits, ..usual }));
    }
}
