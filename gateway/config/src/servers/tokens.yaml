# The tokens of which a sandboxed server gets a fake, unless its `secrets` says otherwise.
# A token belongs here only if its clients send it in a header or the query, and only to these hosts.
#
#   words       By these an entry names its own host, as in GITHUB_API_URL or --gh-host.
#   subdomains  The names under such a host that the service uses too.
#   programs    The row holds only if the command line has one of these. Other clients send the token in a body.
#   imitated    Other services take a key in this variable, so any base URL in the entry may be where it goes.
- variables: [GITHUB_TOKEN, GH_TOKEN, GITHUB_PERSONAL_ACCESS_TOKEN, GITHUB_ACCESS_TOKEN, GITHUB_API_TOKEN, GITHUB_PAT]
  hosts:
    - api.github.com
    - github.com
    - uploads.github.com
    - codeload.github.com
    - gist.github.com
    - raw.githubusercontent.com
    - api.githubcopilot.com
    - models.github.ai
  words: [github, gh, ghe]
  subdomains: [api, uploads, raw, codeload, copilot-api]
- variables: [GH_ENTERPRISE_TOKEN, GITHUB_ENTERPRISE_TOKEN]
  hosts: []
  words: [github, gh, ghe]
  subdomains: [api, uploads, raw, codeload]
- variables: [GITLAB_TOKEN, GITLAB_PERSONAL_ACCESS_TOKEN, GITLAB_ACCESS_TOKEN, GITLAB_API_TOKEN, GITLAB_PRIVATE_TOKEN]
  hosts: [gitlab.com]
  words: [gitlab, gl, glab]
- variables: [SLACK_BOT_TOKEN]
  hosts: [slack.com]
  words: [slack]
  programs: [server-slack, mcp/slack]
- {variables: [NOTION_TOKEN, NOTION_API_KEY, NOTION_API_TOKEN], hosts: [api.notion.com], words: [notion]}
- {variables: [LINEAR_API_KEY], hosts: [api.linear.app, uploads.linear.app, mcp.linear.app], words: [linear]}
- {variables: [FIGMA_API_KEY, FIGMA_ACCESS_TOKEN], hosts: [api.figma.com], words: [figma]}
- {variables: [AIRTABLE_API_KEY], hosts: [api.airtable.com, content.airtable.com], words: [airtable]}
- {variables: [BRAVE_API_KEY], hosts: [api.search.brave.com], words: [brave]}
- {variables: [EXA_API_KEY], hosts: [api.exa.ai, mcp.exa.ai], words: [exa]}
- {variables: [FIRECRAWL_API_KEY], hosts: [api.firecrawl.dev], words: [firecrawl]}
- {variables: [PERPLEXITY_API_KEY], hosts: [api.perplexity.ai], words: [perplexity]}
- variables: [GOOGLE_MAPS_API_KEY]
  hosts: [maps.googleapis.com, places.googleapis.com, routes.googleapis.com]
  words: [google, maps]
  programs: [server-google-maps, mcp/google-maps]
- {variables: [ANTHROPIC_API_KEY], hosts: [api.anthropic.com], words: [anthropic], imitated: true}
- {variables: [OPENAI_API_KEY], hosts: [api.openai.com], words: [openai], imitated: true}
- {variables: [OPENROUTER_API_KEY], hosts: [openrouter.ai], words: [openrouter]}
