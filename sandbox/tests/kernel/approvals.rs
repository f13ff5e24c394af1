//! An instance with approvals can use exactly the approved names.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use ic_sandbox::Access::{self, Delete, Read, Write};
use ic_sandbox::{Approved, Confinement};

use crate::scene::{Scene, variants};

crate::list::tests![
    an_approved_read_reveals_one_file,
    an_approved_name_can_be_created_and_edited,
    replacing_an_approved_file_keeps_its_mode,
    approved_folders_can_be_made_and_deleted,
    approved_names_can_be_moved,
    an_approved_folder_is_granted_whole,
    an_approval_reaches_nothing_beside_it,
    a_stray_temporary_file_is_dropped_and_reported,
    a_link_cannot_redirect_an_approval,
    an_approval_beats_a_read_only_path,
];

/// Runs `test` in a fresh scene for every tier and ABI.
fn with_approvals(names: &[(&str, Access)], test: impl Fn(&Scene, &Confinement)) {
    for (tier, cap) in variants() {
        let scene = Scene::new();
        scene.add("home/notes");
        let approved =
            names.iter().map(|&(name, access)| Approved { path: scene.path(name), access }).collect();
        test(&scene, &Confinement { approved, ..scene.confinement(tier, cap) });
    }
}

fn names_in(scene: &Scene, folder: &str) -> String {
    let entries = fs::read_dir(scene.path(folder)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names.join(" ")
}

fn an_approved_read_reveals_one_file() {
    with_approvals(&[("home/notes", Read)], |scene, confinement| {
        let script = "file read ../notes; not file read ../secret; not file write ../notes x; not file remove ../notes";
        assert_eq!(scene.expect(script, Some(confinement)).output, "notes");
    });
}

fn an_approved_name_can_be_created_and_edited() {
    with_approvals(&[("home/new", Write), ("outside/new", Write)], |scene, confinement| {
        for name in ["../new", "../../outside/new"] {
            let script = "file create @ a; not file create @ b; file stat @; file append @ b; file read @; \
                file truncate @; file append @ c; file chmod @ 600; not file remove @";
            assert_eq!(scene.expect(&script.replace('@', name), Some(confinement)).output, "ab");
        }
        assert_eq!([scene.text("home/new"), scene.text("outside/new")], ["c", "c"]);
    });
}

fn replacing_an_approved_file_keeps_its_mode() {
    with_approvals(&[("home/notes", Write)], |scene, confinement| {
        fs::set_permissions(scene.path("home/notes"), Permissions::from_mode(0o751)).unwrap();
        let script = "file read ../notes; file create ../notes.1f.tmp new; file move ../notes.1f.tmp ../notes; \
            file read ../notes; file stat ../notes; file write ../notes.2e.tmp x; file remove ../notes.2e.tmp";
        let outcome = scene.expect(script, Some(confinement));
        assert_eq!((outcome.output.as_str(), outcome.blocked.len()), ("notesnew", 0));
        assert_eq!(fs::metadata(scene.path("home/notes")).unwrap().mode() & 0o777, 0o751);
        assert_eq!(names_in(scene, "home"), "gateway notes secret work");
    });
}

fn approved_folders_can_be_made_and_deleted() {
    with_approvals(
        &[("home/a/b", Write), ("home/old", Delete), ("home/notes", Delete)],
        |scene, confinement| {
            scene.add("home/old/deep/file");
            let script = "file mkdir ../a/b; file write ../a/b/file x; not file mkdir ../a/c; not file write ../notes x; \
            not file write ../old/new x; file remove-all ../old; file remove ../notes";
            scene.expect(script, Some(confinement));
            assert_eq!([names_in(scene, "home"), names_in(scene, "home/a")], ["a gateway secret work", "b"]);
        },
    );
}

fn approved_names_can_be_moved() {
    let names =
        [("home/notes", Delete), ("outside/file", Delete), ("home/out", Write), ("outside/moved", Write)];
    with_approvals(&names, |scene, confinement| {
        let script = "file move ../notes in; file read in; file move code ../out; file move ../../outside/file ../../outside/moved";
        assert_eq!(scene.expect(script, Some(confinement)).output, "notes");
        assert_eq!([scene.text("home/out"), scene.text("outside/moved")], ["code", "file"]);
        assert_eq!([names_in(scene, "home/work"), names_in(scene, "outside")], ["in", "moved"]);
    });
}

fn an_approved_folder_is_granted_whole() {
    with_approvals(&[("home/project", Write)], |scene, confinement| {
        scene.add("home/project/deep/file");
        let script = "file write ../project/deep/new x; file remove ../project/deep/file; file symlink a ../project/b; \
            not file move ../project taken; not file read ../secret";
        scene.expect(script, Some(confinement));
        assert_eq!(names_in(scene, "home/project/deep"), "new");
    });
}

fn an_approval_reaches_nothing_beside_it() {
    let attempts = [
        "read ../secret",
        "read ../gateway/token",
        "write ../secret x",
        "create ../beside x",
        "mkdir ../folder",
        "chmod ../secret 777",
        "truncate ../secret",
        "exchange ../notes ../secret",
        "link ../secret ../new",
        "move ../notes.tmp ../secret",
        "move ../secret ../notes",
        "move code ../beside",
        "remove ../gateway/token",
    ];
    let script = |prefix| {
        format!("file write ../notes.tmp x;{}", attempts.map(|step| format!("{prefix} {step}")).join(";"))
    };
    with_approvals(&[("home/notes", Write), ("home/new", Write)], |scene, confinement| {
        let before = scene.snapshot(&[]);
        let outcome = scene.expect(&script("not file"), Some(confinement));
        assert_eq!(scene.snapshot(&[]), before);
        assert!(
            outcome.blocked.contains(&format!("writing {}", scene.path("home/beside").display())),
            "{outcome:?}"
        );
        scene.expect(&script("file"), None);
    });
}

fn a_stray_temporary_file_is_dropped_and_reported() {
    with_approvals(&[("home/notes", Write)], |scene, confinement| {
        let outcome = scene.expect("file write ../other.tmp x", Some(confinement));
        assert_eq!(outcome.blocked, [format!("writing {}", scene.path("home/other.tmp").display())]);
        assert_eq!(names_in(scene, "home"), "gateway notes secret work");
    });
}

fn a_link_cannot_redirect_an_approval() {
    with_approvals(
        &[("home/early", Read), ("home/late", Write), ("home/way/file", Write)],
        |scene, confinement| {
            symlink("secret", scene.path("home/early")).unwrap();
            let steps = [
                "read ../early",
                "read ../late",
                "write ../late x",
                "chmod ../late 777",
                "write ../way/file x",
            ];
            let script = |prefix| steps.map(|step| format!("{prefix} {step}")).join(";");
            let session = scene.start(&format!("process wait;{}", script("not file")), Some(confinement));
            symlink("secret", scene.path("home/late")).unwrap();
            symlink("../outside", scene.path("home/way")).unwrap();
            let before = scene.snapshot(&[]);
            assert_eq!(session.finish().code, 0);
            assert_eq!(scene.snapshot(&[]), before);
            scene.expect(&script("file"), None);
        },
    );
}

fn an_approval_beats_a_read_only_path() {
    with_approvals(&[("home/work/.git/config", Write)], |scene, confinement| {
        scene.add("home/work/.git/config");
        let confinement =
            Confinement { read_only: scene.paths(&["home/work/.git/config"]), ..confinement.clone() };
        scene.expect(
            "file create .git/config.lock new; file move .git/config.lock .git/config",
            Some(&confinement),
        );
        assert_eq!(scene.text("home/work/.git/config"), "new");
    });
}
