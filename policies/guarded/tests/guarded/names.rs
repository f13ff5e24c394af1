//! What a name alone says.

use ic_guarded::{HostExecuted, is_env_file};

use crate::project::Project;

#[test]
fn env_files_are_secret_and_their_templates_are_not() {
    for name in
        ".env .ENV .env.local .env.Production .env~ #.env# #.env.local# .env.swp ..env.swp .env.test.bak"
            .split(' ')
    {
        assert!(is_env_file(name.as_ref()), "{name}");
    }
    let shared = ".env.example .env.SAMPLE .env.template .env.dist .env.local.example .env.example.local .env.d.ts \
                  .env.example~ .envrc .environment env .en a.env";
    for name in shared.split(' ') {
        assert!(!is_env_file(name.as_ref()), "{name}");
    }
}

#[test]
fn what_the_host_runs_is_covered_at_any_depth_and_in_any_case() {
    let project = Project::new();
    let names = ".git/config .git/config.worktree .git/commondir .git/hooks/pre-commit .git/hooks/lib/a.sh \
                 .git/rebase-merge/git-rebase-todo .git/rebase-merge/strategy .git .git/modules/a/b/config \
                 .git/modules/a/modules/b/hooks/post-checkout .git/worktrees/w/commondir .claude/settings.json \
                 .claude/settings.local.json .claude/hooks/a.py .claude/skills/a/SKILL.md .claude/commands/a.tmp.1.md \
                 .claude/worktrees/w/.envrc .envrc .mcp.json .codex/config.toml .cursor/mcp.json .gemini/settings.json \
                 .vscode/tasks.json .vſcode/tasks.json .devcontainer/devcontainer.json .zed/tasks.json \
                 .idea/workspace.xml opencode.json .husky/pre-commit .githooks/a .pre-commit-config.yaml lefthook.yml \
                 mise.toml mise.dev.toml .config/mise/config.toml";
    for name in names.split(' ') {
        for path in [name.to_owned(), format!("a/b/{name}"), format!("c/{}", name.to_uppercase())] {
            assert!(project.covers(&path), "{path}");
        }
    }
}

#[test]
fn ordinary_files_are_not_covered() {
    let project = Project::new();
    project.sh("git clone -q . copy");
    let names = "src/config src/hooks/use.ts config HEAD .git/config.lock .git/index .git/HEAD .git/hooks/update.sample \
                 .git/refs/heads/config .git/refs/heads/hooks/pre-commit copy/.git/refs/remotes/origin/config \
                 copy/.git/logs/refs/remotes/origin/hooks/a .git/modules/src/hooks/index .git/objects/ab/cd .gitignore \
                 .git/rebase-merge/done .github/workflows/a.yml .claude/CLAUDE.md .claude/worktrees/w/src/main.rs \
                 .claude/settings.json.tmp.12.ab3 node_modules/a/.vscode/tasks.json node_modules/a/.envrc \
                 node_modules/a/.husky/pre-commit lib/site-packages/a/mcp.json";
    for path in names.split(' ') {
        assert!(!project.covers(path), "{path}");
    }
}

#[test]
fn the_names_above_the_workspace_do_not_count() {
    let project = Project::new();
    for above in [".vscode/project", "node_modules/project"] {
        let workspace = project.workspace.join(above);
        let host = HostExecuted::new(&workspace).with_home(&project.home);
        assert!(
            !host.covers(&workspace.join("main.rs")) && host.covers(&workspace.join(".envrc")),
            "{above}"
        );
    }
}

#[test]
fn a_link_matters_where_the_host_looks() {
    let project = Project::new();
    project.sh("git config core.hooksPath tools/git/hooks; git init -q sub");
    for path in
        ".git .git/hooks .git/modules .git/worktrees/w .vscode a/.claude .claude/hooks tools tools/git .envrc"
            .split(' ')
    {
        assert!(project.leads_to(path), "{path}");
    }
    for path in
        "src tools/other sub node_modules/.bin/a node_modules/a/.vscode .git/objects/ab hooks".split(' ')
    {
        assert!(!project.leads_to(path), "{path}");
    }
}
