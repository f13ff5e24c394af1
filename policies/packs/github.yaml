# github/github-mcp-server at 64a49f34
name: github
args:
  owner: github-owner
  org: github-owner
  organization: github-owner
  item_owner: github-owner
  related_owner: github-owner
  repo: github-repo
  item_repo: github-repo
  related_repo: github-repo
  branch: branch-name
  from_branch: branch-name
  message: commit-message
  # These name files on GitHub, not on this machine.
  path: none
  path_filter: none
  files: none
  filename: none
  resource_id: none
  workflow_id: none
tools:
  actions_get: {effect: read}
  actions_list: {effect: read}
  find_duplicate: {effect: read}
  get_code_quality_finding: {effect: read}
  get_code_scanning_alert: {effect: read}
  get_commit: {effect: read}
  get_dependabot_alert: {effect: read}
  get_discussion: {effect: read}
  get_discussion_comments: {effect: read}
  get_file_blame: {effect: read}
  get_file_contents: {effect: read}
  get_gist: {effect: read}
  get_global_security_advisory: {effect: read}
  get_job_logs: {effect: read}
  get_label: {effect: read}
  get_latest_release: {effect: read}
  get_me: {effect: read}
  get_notification_details: {effect: read}
  get_release_by_tag: {effect: read}
  get_repository_tree: {effect: read}
  get_secret_scanning_alert: {effect: read}
  get_tag: {effect: read}
  get_team_members: {effect: read}
  get_teams: {effect: read}
  issue_dependency_read: {effect: read}
  issue_read: {effect: read}
  list_branches: {effect: read}
  list_code_scanning_alerts: {effect: read}
  list_commits: {effect: read}
  list_dependabot_alerts: {effect: read}
  list_discussion_categories: {effect: read}
  list_discussions: {effect: read}
  list_gists: {effect: read}
  list_global_security_advisories: {effect: read}
  list_issue_fields: {effect: read}
  list_issue_types: {effect: read}
  list_issues: {effect: read}
  list_label: {effect: read}
  list_notifications: {effect: read}
  list_org_repository_security_advisories: {effect: read}
  list_pull_requests: {effect: read}
  list_releases: {effect: read}
  list_repository_collaborators: {effect: read}
  list_repository_security_advisories: {effect: read}
  list_secret_scanning_alerts: {effect: read}
  list_starred_repositories: {effect: read}
  list_tags: {effect: read}
  projects_get: {effect: read}
  projects_list: {effect: read}
  pull_request_read: {effect: read}
  search_code: {effect: read}
  search_commits: {effect: read}
  search_issues: {effect: read}
  search_orgs: {effect: read}
  search_pull_requests: {effect: read}
  search_repositories: {effect: read}
  search_users: {effect: read}
  ui_get: {effect: read}

  actions_run_trigger: {effect: remote}
  add_comment_to_pending_review: {effect: remote}
  add_issue_comment: {effect: remote}
  add_issue_comment_reaction: {effect: remote}
  add_issue_reaction: {effect: remote}
  add_pull_request_review_comment: {effect: remote}
  add_pull_request_review_comment_reaction: {effect: remote}
  add_reply_to_pull_request_comment: {effect: remote}
  add_sub_issue: {effect: remote}
  assign_copilot_to_issue: {effect: remote}
  assign_copilot_to_issue_with_intent: {effect: remote}
  create_branch: {effect: remote}
  create_gist: {effect: remote}
  create_issue: {effect: remote}
  create_or_update_file: {effect: remote}
  create_pull_request: {effect: remote}
  create_pull_request_review: {effect: remote}
  create_repository: {effect: remote}
  delete_file: {effect: remote}
  delete_pending_pull_request_review: {effect: remote}
  delete_repository: {effect: remote}
  discussion_comment_write: {effect: remote}
  dismiss_notification: {effect: remote}
  fork_repository: {effect: remote}
  issue_dependency_write: {effect: remote}
  issue_write: {effect: remote}
  label_write: {effect: remote}
  manage_notification_subscription: {effect: remote}
  manage_repository_notification_subscription: {effect: remote}
  mark_all_notifications_read: {effect: remote}
  merge_pull_request: {effect: remote}
  projects_write: {effect: remote}
  pull_request_review_write: {effect: remote}
  push_files: {effect: remote}
  remove_sub_issue: {effect: remote}
  reprioritize_sub_issue: {effect: remote}
  request_copilot_review: {effect: remote}
  request_pull_request_reviewers: {effect: remote}
  resolve_review_thread: {effect: remote}
  set_issue_fields: {effect: remote}
  star_repository: {effect: remote}
  sub_issue_write: {effect: remote}
  submit_pending_pull_request_review: {effect: remote}
  unresolve_review_thread: {effect: remote}
  unstar_repository: {effect: remote}
  update_gist: {effect: remote}
  update_issue_assignees: {effect: remote}
  update_issue_body: {effect: remote}
  update_issue_labels: {effect: remote}
  update_issue_milestone: {effect: remote}
  update_issue_state: {effect: remote}
  update_issue_title: {effect: remote}
  update_issue_type: {effect: remote}
  update_pull_request: {effect: remote}
  update_pull_request_body: {effect: remote}
  update_pull_request_branch: {effect: remote}
  update_pull_request_draft_state: {effect: remote}
  update_pull_request_state: {effect: remote}
  update_pull_request_title: {effect: remote}
