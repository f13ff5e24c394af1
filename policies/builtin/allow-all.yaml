# Only the protected paths, the sandbox and the log remain.
version: 1
domainGate: false

rules:
  - name: allow-all
    if: {method: [tools/call, resources/read, prompts/get, sampling/createMessage]}
    then: allow
    reason: The policy allows everything.
