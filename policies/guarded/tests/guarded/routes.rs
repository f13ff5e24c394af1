//! Files that the host reaches by a setting or a link.

use std::fs;

use ic_guarded::HostExecuted;

use crate::project::Project;

#[test]
fn a_file_is_covered_once_git_would_run_it() {
    for (setup, hook) in [
        ("git config core.hooksPath tools", "tools/pre-commit"),
        ("git config core.hooksPath \"$PWD/tools\"", "tools/pre-commit"),
        ("git config core.hooksPath \"$PWD\"", "pre-commit"),
        ("git config --global core.hooksPath tools", "tools/pre-commit"),
        ("git config --global core.hooksPath '~/../project/tools'", "tools/pre-commit"),
        ("git config -f shared core.hooksPath tools; git config include.path ../shared", "tools/pre-commit"),
        (
            "git config -f ~/work core.hooksPath tools; git config --global includeIf.gitdir:project/.path work",
            "tools/pre-commit",
        ),
        (
            r#"printf '\357\273\277[CORE] HooksPath = "too"\\\r\nls ; a\r\n' > .git/config"#,
            "tools/pre-commit",
        ),
        ("git config core.hooksPath link; ln -s tools link", "tools/pre-commit"),
        ("git config core.fsmonitor 'sh tools/watch'; touch tools/watch", "tools/watch"),
        ("ln -s ../../tools/check .git/hooks/pre-commit", "tools/check"),
        ("ln -s ../../tools/a .git/hooks/pre-commit; ln -s b.sample tools/a", "tools/b.sample"),
        ("rm -r .git/hooks; ln -s ../tools .git/hooks", "tools/pre-commit"),
        ("mv .git store; echo 'gitdir: store' > .git", "store/hooks/pre-commit"),
        ("mv .git store; ln -s store .git", "store/hooks/pre-commit"),
    ] {
        let project = Project::new();
        project.sh("mkdir tools");
        assert!(!project.covers(hook), "{setup}");
        project.sh(setup);
        assert!(project.covers(hook) && !project.covers("src/main.rs"), "{setup}");
        project.sh(&format!(
            "printf '#!/bin/sh\\ntouch ran\\n' > {hook}; chmod +x {hook}; git commit -q --allow-empty -m two; test -e ran"
        ));
    }
}

#[test]
fn links_and_settings_are_followed_from_other_folders_and_clients() {
    for (setup, path) in [
        ("git config include.path ../shared", "shared"),
        ("git init -q sub; git -C sub config core.hooksPath own", "sub/own/pre-push"),
        ("git init -q sub; git -C sub config core.hooksPath ../beside", "beside/pre-push"),
        ("git config core.hooksPath own; git worktree add -q tree", "tree/own/pre-push"),
        ("git init -q --bare served", "served/hooks/update"),
        ("git init -q --bare served", "served/config"),
        ("ln -s shared/claude .claude", "shared/claude/settings.json"),
        ("mkdir .claude; ln -s ../skills .claude/skills", "skills/a/run.sh"),
        ("mkdir api; ln -s ../env.sh api/.envrc", "env.sh"),
        ("seq 400 | xargs touch; ln -s env.sh .envrc", "env.sh"),
        ("ln -s \"$PWD/bashrc\" ~/.bashrc", "bashrc"),
        ("mv ~/.gitconfig gitconfig; ln -s \"$PWD/gitconfig\" ~/.gitconfig", "gitconfig"),
    ] {
        let project = Project::new();
        assert!(!project.covers(path), "{setup}");
        project.sh(setup);
        assert!(project.covers(path) && !project.covers("src/main.rs"), "{setup}");
    }
}

#[test]
fn a_link_to_prose_or_to_the_project_covers_nothing() {
    let project = Project::new();
    project
        .sh("mkdir .claude .devcontainer; ln -s ../AGENTS.md .claude/CLAUDE.md; ln -s .. .devcontainer/src");
    assert!(!project.covers("AGENTS.md") && !project.covers("src/main.rs"));
}

#[test]
fn a_changed_setting_is_noticed() {
    let project = Project::new();
    let (host, hook) = (project.host(), |folder: &str| project.workspace.join(folder).join("pre-commit"));
    assert!(!host.covers(&hook("one")));
    project.sh("git config core.hooksPath one");
    host.forget();
    assert!(host.covers(&hook("one")));
    project.sh("git config core.hooksPath two; sleep 0.3");
    assert!(host.covers(&hook("two")) && !host.covers(&hook("one")));
}

#[test]
fn pipes_and_loops_stop_nothing() {
    let project = Project::new();
    project
        .sh("git config core.hooksPath tools; mkdir sub .vscode; mkfifo pipe sub/.git; ln -s .envrc .envrc
        ln -s ../.vscode .vscode/again; printf '[include]\\npath=config\\npath=../pipe\\n' >> .git/config");
    assert!(project.covers("tools/pre-commit") && !project.covers("sub/file"));
}

#[test]
fn a_container_sees_the_hosts_paths_at_its_mount() {
    let project = Project::new();
    project.sh("git config core.hooksPath \"$PWD/tools\"; ln -s \"$PWD/env.sh\" .envrc; ln -s ../project/m .mcp.json");
    let mount = project.home.join("mount");
    fs::rename(&project.workspace, &mount).unwrap();
    for path in ["tools/pre-commit", "env.sh", "m"] {
        assert!(project.host().seen_at(&mount).covers(&mount.join(path)), "{path}");
        assert!(!HostExecuted::new(&mount).with_home(&project.home).covers(&mount.join(path)), "{path}");
    }
}

#[test]
fn past_a_search_limit_the_whole_workspace_is_covered() {
    for (setup, within, past) in [
        ("mkdir -p .claude/skills; cd .claude/skills; seq 2 LIMIT | xargs touch", 32_768, 32_769),
        ("mkdir -p .claude/skills; cd .claude/skills; seq 2 LIMIT | xargs mkdir", 2048, 2049),
        // Five to eight of the 64 are read without an include, depending on the environment.
        ("(echo '[include]'; seq -f path=more%g LIMIT) >> .git/config", 56, 60),
        // The machine's own settings may have a few such words too.
        ("git config core.fsmonitor \"$(seq -s ' ' -f tools/%g LIMIT)\"", 2032, 2049),
    ] {
        for (count, is_covered) in [(within, false), (past, true)] {
            let project = Project::new();
            project.sh(&setup.replace("LIMIT", &count.to_string()));
            assert_eq!(project.covers("src/main.rs"), is_covered, "{setup} with {count}");
        }
    }
}
