# Stands before the rules of every IronCurtain folder, whose engine has these three built in.
version: 1

rules:
  - name: proxy-add-domain-escalate
    if: {server: proxy, tool: add_proxy_domain}
    then: escalate
    reason: This opens a way out to another host.
  - name: proxy-remove-domain-allow
    if: {server: proxy, tool: remove_proxy_domain}
    then: allow
    reason: This only closes a way out.
  - name: proxy-list-domains-allow
    if: {server: proxy, tool: list_proxy_domains}
    then: allow
    reason: This only reads.

annotations:
  proxy:
    add_proxy_domain: {domain: proxy-domain, justification: none}
    remove_proxy_domain: {domain: proxy-domain}
    list_proxy_domains: {}
