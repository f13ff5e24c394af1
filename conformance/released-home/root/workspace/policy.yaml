extends: default
rules: [{name: no-big, if: {tool: big}, then: deny}]
