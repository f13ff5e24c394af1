//! The report of files that the host executes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use ic_config::trust::{HostFiles, TrustStore};

use crate::machine::Machine;

const CONFIG: &str = "[core]\n\tbare = false\n[alias]\n\tst = status\n";

fn add_repository(machine: &Machine, folder: &str, config: &str) {
    for file in ["HEAD", "objects/pack", "refs/main", "hooks/pre-push.sample"] {
        machine.write(&format!("{folder}/{file}"), "");
    }
    machine.write(&format!("{folder}/config"), config);
}

fn snapshot(machine: &Machine) -> HostFiles {
    // The file system's clock may lag, and what was just written must be older than the run.
    std::thread::sleep(std::time::Duration::from_millis(20));
    TrustStore::new(&machine.home(), machine.workspace()).begin_run().expect("a run").scan()()
}

fn changes(snapshot: &HostFiles) -> Vec<String> {
    snapshot.compare().changes.iter().map(ToString::to_string).collect()
}

#[test]
fn ordinary_work_reports_nothing() {
    let machine = Machine::new(&[]);
    add_repository(&machine, ".git", CONFIG);
    machine.write(".mcp.json", "{}");
    let snapshot = snapshot(&machine);
    machine.write("src/config", "anything");
    machine.write(".mcp.json", "{}");
    machine.write(".git/config", &format!("{CONFIG}[branch \"x\"]\n\tremote = origin\n"));
    add_repository(&machine, "clone/.git", "[remote \"origin\"]\n\turl = https://git.example/a\n");
    assert_eq!(changes(&snapshot), [""; 0]);
    assert!(snapshot.compare().complete);
}

#[test]
fn planted_programs_are_reported() {
    let machine = Machine::new(&[]);
    add_repository(&machine, ".git", CONFIG);
    let hook = machine.write(".git/hooks/pre-commit", "true");
    let settings = machine.write(".claude/settings.json", "{}");
    let snapshot = snapshot(&machine);
    fs::set_permissions(hook, fs::Permissions::from_mode(0o700)).unwrap();
    fs::remove_file(settings).unwrap();
    machine.write(".git/config", &format!("{CONFIG}[core] fsmonitor = ./x\n"));
    add_repository(&machine, ".git/modules/m", "[core]\n\tpager = ./x\n");
    add_repository(&machine, "node_modules/bare", "[remote \"o\"]\n\turl = ext::./x\n");
    machine.write("a/b/.git", "gitdir: ../../elsewhere");
    machine.write("a\u{1b}/.vscode/tasks.json", "{}");
    let want = [
        "changed .git/config",
        "changed .git/hooks/pre-commit",
        "added .git/modules/m/config",
        "added a/b/.git",
        "added a\\u{1b}/.vscode/tasks.json",
        "added node_modules/bare/config",
        "removed .claude/settings.json",
    ];
    assert_eq!(changes(&snapshot), want);
}

#[test]
fn files_that_a_setting_or_a_link_leads_to_are_reported() {
    let machine = Machine::new(&[]);
    add_repository(&machine, ".git", "[core]\n\thooksPath = tools\n");
    symlink("scripts/env.sh", machine.path(".envrc")).unwrap();
    let snapshot = snapshot(&machine);
    let planted =
        [".devcontainer/devcontainer.json", ".idea/workspace.xml", ".zed/tasks.json", "opencode.json"];
    let ordinary = ["scripts/other.sh", "node_modules/a/.vscode/tasks.json"];
    for path in
        planted.into_iter().chain(ordinary).chain(["scripts/env.sh", "tools/pre-commit", "other/pre-commit"])
    {
        machine.write(path, "x");
    }
    symlink("other", machine.path(".claude")).unwrap();
    let want = [
        "added .claude",
        "added .devcontainer/devcontainer.json",
        "changed .envrc",
        "added .idea/workspace.xml",
        "added .zed/tasks.json",
        "added opencode.json",
        "added other/pre-commit",
        "added scripts/env.sh",
        "added tools/pre-commit",
    ];
    assert_eq!(changes(&snapshot), want);
}

#[test]
fn a_tree_past_the_limit_says_so_and_still_covers_its_top() {
    let machine = Machine::new(&[]);
    let add_folder = |n| fs::create_dir_all(machine.path(format!("node_modules/{n}"))).unwrap();
    // The workspace and `node_modules` are the first two.
    (3..=20_000).for_each(add_folder);
    let snapshot = snapshot(&machine);
    assert!(snapshot.compare().complete);
    add_folder(20_001);
    assert!(!snapshot.compare().complete);
    std::thread::sleep(std::time::Duration::from_millis(20));
    machine.write("a/b/c/.git/hooks/pre-commit", "true");
    let report = snapshot.compare();
    assert_eq!((report.complete, report.changes[0].path.as_str()), (false, "a/b/c/.git/hooks/pre-commit"));
}

#[test]
fn a_scan_reads_400_000_entries() {
    let machine = Machine::new(&[]);
    // `node_modules` is the first entry. Each folder in it counts as one, and holds names for one file.
    for folder in 0..399 {
        let file = machine.write(&format!("node_modules/{folder}/0"), "");
        let names = if folder == 0 { 1998 } else { 999 };
        (1..names).for_each(|name| fs::hard_link(&file, file.with_file_name(name.to_string())).unwrap());
    }
    let snapshot = snapshot(&machine);
    assert!(snapshot.compare().complete);
    machine.write("one-more", "");
    assert!(!snapshot.compare().complete);
}
