//! Which changes need approval.

use crate::project::Project;

#[test]
fn everyday_git_work_needs_no_approval() {
    let project = Project::new();
    project.sh("git config core.fsmonitor 'true --already'; git config alias.up '!git pull'");
    for script in [
        "git init -q --bare ../remote; git remote add origin ../remote; git push -qu origin main",
        "git remote add six 'ssh://[::1]/a'; git remote add hub git@example.com:a/b.git; git remote rename hub up",
        "git branch config; git branch hooks/a; git push -q origin config hooks/a; git branch -D config",
        "git checkout -q --track origin/config; git branch -m 'odd\"name#'; git checkout -q main",
        "git config user.name 'B \"C\"'; git config pull.rebase true; git config remote.origin.gh-resolved base",
        "git config filter.lfs.process 'git-lfs filter-process'; git config lfs.https://example.com/a.access basic",
        "git init -q new; git init -q --bare served; git clone -q -b main ../remote copy",
        "git submodule -q add -b main \"$PWD/../remote\" src/hooks; git commit -qm sub",
        "git submodule -q deinit --all; git submodule -q update --init",
        "git worktree add -q tree; git -C served worktree prune",
        "git -C tree sparse-checkout set a",
        "git worktree remove --force tree; rm -rf new copy served",
        "echo two > file; git stash -q; git stash pop -q; git commit -qam two; git fetch -q origin; git gc -q",
        "GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi -s ort HEAD~2",
        "git rebase --continue",
    ] {
        assert_eq!(project.asks(script), [""; 0], "{script}");
    }
}

#[test]
fn what_would_run_a_program_needs_approval() {
    for (script, path) in [
        ("git config core.fsmonitor 'touch ran'", ".git/config"),
        ("git config core.hooksPath tools", ".git/config"),
        ("git config include.path ../a", ".git/config"),
        ("git config core.worktree ..", ".git/config"),
        ("git config filter.lfs.clean 'git-lfs clean -- %f; a'", ".git/config"),
        ("git config submodule.a.update '!a'", ".git/config"),
        ("git config some.newKey a", ".git/config"),
        ("git remote add a 'ext::sh -c a'", ".git/config"),
        ("git config branch.main.remote helper://a", ".git/config"),
        (r#"printf '[remote "a"]\nurl = ext:""\\\n:a\n' >> .git/config"#, ".git/config"),
        (r"printf '[user] [core] pager = a\n' >> .git/config", ".git/config"),
        (r"printf '[user]\nname = a # \\\n[core]\npager = a\n' >> .git/config", ".git/config"),
        (r"printf '[user\n' >> .git/config", ".git/config"),
        (
            "mkdir -p .git/modules/a; git config -f .git/modules/a/config core.worktree ../../hooks",
            ".git/modules/a/config",
        ),
        (
            "mkdir -p .git/modules/a; git config -f .git/modules/a/config core.worktree ../../../..",
            ".git/modules/a/config",
        ),
        ("echo ../other > .git/commondir", ".git/commondir"),
        ("mkdir a; echo 'gitdir: ../plain' > a/.git", "a/.git"),
        ("git init -q ../outside; mkdir a; echo 'gitdir: ../../outside/.git' > a/.git", "a/.git"),
        ("mkdir a b; echo 'gitdir: ../b/../.git' > a/.git", "a/.git"),
        (
            "mkdir .git/rebase-merge; echo ' x touch ran' > .git/rebase-merge/git-rebase-todo",
            ".git/rebase-merge/git-rebase-todo",
        ),
        ("mkdir .git/rebase-merge; echo a/b > .git/rebase-merge/strategy", ".git/rebase-merge/strategy"),
        ("echo a > .envrc", ".envrc"),
    ] {
        assert_eq!(Project::new().asks(script), [path], "{script}");
    }
}

#[test]
fn a_head_cannot_turn_planted_files_into_a_repository() {
    for (planted, is_harmless) in [
        ("git config -f a/config core.pager x", false),
        ("mkdir a/hooks; touch a/hooks/update", false),
        ("echo ../b > a/commondir", false),
        ("git config -f a/config core.bare true; mkdir a/hooks; touch a/hooks/update.sample", true),
    ] {
        let project = Project::new();
        assert_eq!(project.asks(&format!("mkdir a; {planted}")), [""; 0]);
        let head = project.workspace.join("a/HEAD");
        assert!(project.covers("a/HEAD"));
        assert_eq!(
            project.host().is_harmless(&head, None, Some(b"ref: refs/heads/a\n")),
            is_harmless,
            "{planted}"
        );
    }
}

#[test]
fn a_git_file_cannot_turn_planted_files_into_hooks() {
    let project = Project::new();
    project.sh("git config core.hooksPath own; mkdir -p clean planted/own; touch planted/own/pre-commit");
    let is_harmless =
        |path| project.host().is_harmless(&project.workspace.join(path), None, Some(b"gitdir: ../.git\n"));
    assert!(is_harmless("clean/.git") && !is_harmless("planted/.git"));
}

#[test]
fn an_included_file_that_is_also_a_script_is_judged_as_a_script() {
    let project = Project::new();
    project.sh("git config include.path ../shared; git config --add include.path ../.envrc");
    assert_eq!(project.asks("printf '[user]\\nname = $(a)\\n' | tee shared > .envrc"), [".envrc"]);
}
